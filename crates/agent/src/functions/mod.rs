//! `-e calls` in C and C++ that was built with `-finstrument-functions`.
//!
//! The hooks run inside signal handlers and allocators, so once the session is open they neither lock nor allocate.

mod numbers;
mod shadow;
mod spare;
mod unloading;

use std::cell::{Cell, UnsafeCell};
use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize, compiler_fence};

use ascribe_wire::calls::{Arena, Names, Tree};

use crate::entry::guarded;
use crate::{memory, preload, session, turnover, x86_64};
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
        (preload::is_preloaded()? && session::join(|config| config.calls.is_some())).then_some(())?;
        let arena = session::with(|session| session.arena().cloned())??;
        let mut key = KEY.load(Relaxed);
        // SAFETY: `key` is live, and the library is never unloaded.
        (key != u32::MAX || unsafe { libc::pthread_key_create(&mut key, Some(on_thread_end)) } == 0).then_some(())?;
        KEY.store(key, Relaxed);
        ARENA.store(Arc::into_raw(arena).cast_mut(), Release);
        let own = THREAD.with(|thread| ptr::from_ref(thread).expose_provenance());
        DISTANCE.store(own.wrapping_sub(x86_64::thread_pointer()), Release);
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
    fn quickly() -> Option<&'static Thread> {
        let distance = Some(DISTANCE.load(Acquire)).filter(|&distance| distance != 0)?;
        // SAFETY: see `DISTANCE`. The reference never leaves the thread, since `Thread` is not `Sync`.
        unsafe { Some(&*ptr::with_exposed_provenance(x86_64::thread_pointer().wrapping_add(distance))) }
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
    fn plant(&mut self, arena: &Arena) {
        self.shares_tree = turnover::is_high();
        let tid = if self.shares_tree { Names::SHARED_TID } else { memory::thread_id() as u32 };
        let spare = self.shares_tree.then(spare::take).flatten();
        let mut tree = spare.unwrap_or_else(|| Tree::new(arena, arena.names().add_thread(tid, None)));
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
            Some(tree) => spare::give(tree),
            None => turnover::note_end(),
        }
    }

    /// Counts a call that the last entry has made, in a context that the tree has.
    #[inline(always)]
    fn reenter(&mut self, entry: Entry) -> Option<()> {
        let has_room = !self.shadow.is_full() && self.tree.is_some();
        let caller = self.shadow.entries().last().filter(|caller| has_room && caller.has_called(&entry))?;
        let context = Tree::reenter(arena()?, caller.context, numbers::known(entry.function)?)?;
        self.shadow.push(Entry { context, ..entry });
        Some(())
    }

    /// Counts any call.
    fn enter(&mut self, entry: Entry) -> Option<()> {
        let arena = arena().or_else(open)?;
        if self.tree.is_none() {
            self.plant(arena);
        }
        if self.shadow.is_full() {
            guarded(|| self.shadow.grow())??;
            // SAFETY: the key exists. Its value only has to be other than null.
            unsafe { libc::pthread_setspecific(KEY.load(Relaxed), ptr::dangling()) };
        }
        let tree = self.tree.as_mut()?;
        let caller = self.shadow.caller_of(&entry).unwrap_or(tree.root());
        let context = tree.enter(arena, caller, numbers::of(arena, entry.function), 1);
        self.shadow.push(Entry { context, ..entry });
        Some(())
    }
}

/// `frame` points to the hook's return address.
#[inline(always)]
fn entry(function: usize, call_site: usize, frame: &usize) -> Entry {
    let stack_pointer = ptr::from_ref(frame).expose_provenance() + size_of::<usize>();
    Entry { function, call_site, stack_pointer, hook_site: *frame, context: 0 }
}

pub extern "C" fn on_enter(function: usize, call_site: usize, frame: &usize) {
    let entry = entry(function, call_site, frame);
    if Thread::quickly().and_then(|thread| thread.exclusively(entry.stack_pointer, |it| it.reenter(entry))?).is_none() {
        on_unusual_enter(function, call_site, frame);
    }
}

#[inline(never)]
extern "C" fn on_unusual_enter(function: usize, call_site: usize, frame: &usize) {
    let entry = entry(function, call_site, frame);
    if THREAD.with(|thread| thread.exclusively(entry.stack_pointer, |counter| counter.enter(entry))?).is_none()
        && let Some(arena) = arena()
    {
        arena.names().spill(numbers::of(arena, function));
    }
}

pub extern "C" fn on_exit(function: usize, call_site: usize, frame: &usize) {
    let stack_pointer = entry(function, call_site, frame).stack_pointer;
    Thread::quickly().and_then(|thread| thread.exclusively(stack_pointer, |counter| counter.shadow.leave(function)));
}

extern "C" fn on_thread_end(_: *mut c_void) {
    THREAD.with(|thread| thread.exclusively(usize::MAX, Counter::end));
}

/// A forked child counts into an arena of its own.
pub fn on_fork() {
    if !ARENA.swap(ptr::null_mut(), SeqCst).is_null() {
        numbers::forget();
        spare::forget();
        turnover::forget();
        THREAD.with(|thread| thread.exclusively(usize::MAX, |counter| counter.tree = None));
    }
}

/// Whether the recorder has functions to name, for which it may need the process.
pub fn are_counted() -> bool {
    arena().is_some()
}
