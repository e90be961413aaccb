//! `-e calls` in C and C++ that was built with `-finstrument-functions`.
//!
//! The hooks run inside signal handlers and allocators, so once the session is open they neither lock nor allocate.

pub mod numbers;
mod regions;
mod shadow;
mod tree_pool;

use std::cell::{Cell, UnsafeCell};
use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize, compiler_fence};

use ascribe_wire::calls::{Arena, Names, Tree};

use crate::entry::guarded;
use crate::{arch, libraries, lifecycle, memory, session, thread_churn};
use shadow::{Entry, Shadow};

/// Null unless calls are counted. It is never freed.
static ARENA: AtomicPtr<Arena> = AtomicPtr::new(ptr::null_mut());
/// The key whose destructor frees a thread's shadow stack.
static KEY: AtomicU32 = AtomicU32::new(u32::MAX);
/// Where a thread's [`THREAD`] lies, from its thread pointer. A library that is loaded with the program has its
/// variables at the same distance in every thread, which saves the loader's lookup. 0 until it is known.
static DISTANCE: AtomicUsize = AtomicUsize::new(0);
static IS_UNWANTED: AtomicBool = AtomicBool::new(false);

struct Thread {
    /// While a hook runs, the stack pointer of its caller. Otherwise 0.
    busy_at: Cell<usize>,
    counter: UnsafeCell<Counter>,
}

struct Counter {
    tree: Option<Tree>,
    shares_tree: bool,
    shadow: Shadow,
}

thread_local! {
    static THREAD: Thread =
        const { Thread { busy_at: Cell::new(0), counter: UnsafeCell::new(Counter { tree: None, shares_tree: false, shadow: Shadow::new() }) } };
}

fn arena() -> Option<&'static Arena> {
    // SAFETY: it is null, or was leaked by `open`.
    unsafe { ARENA.load(Acquire).as_ref() }
}

/// Connects at the first call, so that programs without the hooks cost the recorder nothing.
fn open() -> Option<&'static Arena> {
    let connect = || {
        if !libraries::is_agent_preloaded()? || !lifecycle::join(|config| config.calls.is_some()) {
            return None;
        }
        let arena = session::with(|session| session.arena().cloned())??;
        let mut key = KEY.load(Relaxed);
        // SAFETY: `key` is live, and the library is never unloaded.
        if key == u32::MAX && unsafe { libc::pthread_key_create(&mut key, Some(on_thread_end)) } != 0 {
            return None;
        }
        KEY.store(key, Relaxed);
        ARENA.store(Arc::into_raw(arena).cast_mut(), Release);
        session::with(|session| session.has_samples.store(true, Relaxed));
        let own = THREAD.with(|thread| ptr::from_ref(thread).expose_provenance());
        DISTANCE.store(own.wrapping_sub(arch::thread_pointer()), Release);
        regions::install();
        Some(())
    };
    if !IS_UNWANTED.load(Relaxed) && guarded(connect).flatten().is_none() {
        IS_UNWANTED.store(true, Relaxed);
    }
    arena()
}

impl Thread {
    /// The calling thread's, once calls are counted.
    #[inline(always)]
    fn cached() -> Option<&'static Thread> {
        let distance = Some(DISTANCE.load(Acquire)).filter(|&distance| distance != 0)?;
        // SAFETY: see `DISTANCE`. The reference never leaves the thread, since `Thread` is not `Sync`.
        unsafe { Some(&*ptr::with_exposed_provenance(arch::thread_pointer().wrapping_add(distance))) }
    }

    /// Runs `work`, unless this call interrupts another hook.
    #[inline(always)]
    fn exclusively<T>(&self, stack_pointer: usize, work: impl FnOnce(&mut Counter) -> T) -> Option<T> {
        // A hook further down the stack was left by a jump out of a signal handler.
        if self.busy_at.get() > stack_pointer {
            return None;
        }
        self.busy_at.set(stack_pointer);
        compiler_fence(SeqCst);
        // SAFETY: the counter is this thread's, and `busy_at` keeps out signal handlers.
        let result = work(unsafe { &mut *self.counter.get() });
        compiler_fence(SeqCst);
        self.busy_at.set(0);
        Some(result)
    }
}

impl Counter {
    /// Starts the thread's tree. In a forked child, calls are in progress already.
    fn start_tree(&mut self, arena: &Arena) {
        self.shares_tree = thread_churn::is_high();
        let tid = if self.shares_tree { Names::SHARED_TID } else { memory::thread_id() as u32 };
        let reused = if self.shares_tree { tree_pool::take() } else { None };
        let mut tree = reused.unwrap_or_else(|| Tree::new(arena, arena.names().add_thread(tid, None)));
        let mut context = tree.root();
        for entry in self.shadow.entries() {
            context = tree.enter(arena, context, numbers::of(arena, entry.function), 0);
            entry.context = context;
        }
        self.tree = Some(tree);
    }

    fn end(&mut self) {
        self.shadow.free();
        match self.tree.take_if(|_| self.shares_tree) {
            Some(tree) => tree_pool::give(tree),
            None => thread_churn::note_end(),
        }
    }

    /// Counts a call that the last entry has made, in a context that the tree has.
    #[inline(always)]
    fn reenter(&mut self, entry: Entry) -> Option<()> {
        let [caller, last] =
            self.shadow.caller_and_predecessor().filter(|[it, _]| self.tree.is_some() && it.has_called(&entry))?;
        let (arena, lookup) = (arena()?, shadow::lookup(caller.context, numbers::generation()));
        // A loop calls the same function again, which saves two searches.
        let node = if (last.function, last.lookup) == (entry.function, lookup) {
            last.node
        } else {
            Tree::existing_node(arena, caller.context, numbers::known(entry.function)?)?
        };
        self.shadow.push(Entry { context: Tree::count(arena, node)?, node, lookup, ..entry });
        Some(())
    }

    /// Counts any call, as `calls` of them.
    fn enter(&mut self, entry: Entry, calls: u64) -> Option<()> {
        let arena = arena().or_else(open)?;
        if self.tree.is_none() {
            self.start_tree(arena);
        }
        if self.shadow.is_full() {
            guarded(|| self.shadow.grow())??;
            // SAFETY: the key exists. Its value only has to be other than null.
            unsafe { libc::pthread_setspecific(KEY.load(Relaxed), ptr::dangling()) };
        }
        let tree = self.tree.as_mut()?;
        let caller = self.shadow.caller_of(&entry).unwrap_or(tree.root());
        let context = tree.enter(arena, caller, numbers::of(arena, entry.function), calls);
        self.shadow.push(Entry { context, ..entry });
        Some(())
    }
}

/// Runs `work` on the calling thread's counter, from outside the hooks.
fn with_counter<T>(work: impl FnOnce(&mut Counter) -> T) -> Option<T> {
    let marker = 0_u8;
    THREAD.with(|thread| thread.exclusively(ptr::from_ref(&marker).addr(), work))
}

/// The calling thread's functions, root first.
fn calls_in_progress() -> Vec<usize> {
    // The allocator may be instrumented, so it is not called while the counter is in use.
    let mut functions = Vec::with_capacity(with_counter(|counter| counter.shadow.entries().len()).unwrap_or(0) + 1);
    let room = functions.capacity();
    with_counter(|counter| functions.extend(counter.shadow.entries().iter().take(room).map(|entry| entry.function)));
    functions
}

/// Has the calls in `work` count below `path`. The thread that starts a region has all of it but the last already.
fn within_calls(path: &[usize], work: impl FnOnce()) {
    let stack_pointer = ptr::from_ref(&path).addr();
    let depth = with_counter(|counter| {
        let depth = counter.shadow.entries().len();
        let missing = if depth == 0 { path } else { &path[path.len() - 1..] };
        for (index, &function) in missing.iter().enumerate() {
            // Like functions that are inlined into one frame, they differ only in where they call the hook.
            counter.enter(Entry::new(function, 0, stack_pointer, index), 0);
        }
        depth
    });
    work();
    with_counter(|counter| counter.shadow.truncate(depth.unwrap_or(usize::MAX)));
}

arch::function_hooks! {
    __cyg_profile_func_enter => on_enter,
    __cyg_profile_func_exit => on_exit,
}

extern "C" fn on_enter(function: usize, call_site: usize, stack_pointer: usize, hook_site: usize) {
    let entry = Entry::new(function, call_site, stack_pointer, hook_site);
    if Thread::cached().and_then(|thread| thread.exclusively(entry.stack_pointer, |it| it.reenter(entry))?).is_none() {
        on_unusual_enter(function, call_site, stack_pointer, hook_site);
    }
}

#[inline(never)]
extern "C" fn on_unusual_enter(function: usize, call_site: usize, stack_pointer: usize, hook_site: usize) {
    let entry = Entry::new(function, call_site, stack_pointer, hook_site);
    if THREAD.with(|thread| thread.exclusively(entry.stack_pointer, |counter| counter.enter(entry, 1))?).is_none()
        && let Some(arena) = arena()
    {
        arena.names().spill(numbers::of(arena, function));
    }
}

extern "C" fn on_exit(function: usize, _call_site: usize, stack_pointer: usize) {
    Thread::cached().and_then(|thread| thread.exclusively(stack_pointer, |counter| counter.shadow.leave(function)));
}

extern "C" fn on_thread_end(_: *mut c_void) {
    THREAD.with(|thread| thread.exclusively(usize::MAX, Counter::end));
}

/// A forked child counts into an arena of its own.
pub fn on_fork() {
    if !ARENA.swap(ptr::null_mut(), SeqCst).is_null() {
        numbers::forget();
        tree_pool::forget();
        thread_churn::forget();
        THREAD.with(|thread| thread.exclusively(usize::MAX, |counter| counter.tree = None));
    }
}

/// The hooks count nothing from now on.
pub fn stop() {
    IS_UNWANTED.store(true, Relaxed);
    ARENA.store(ptr::null_mut(), SeqCst);
}

/// Whether the recorder has functions to name, for which it may need the process.
pub fn are_counted() -> bool {
    arena().is_some()
}
