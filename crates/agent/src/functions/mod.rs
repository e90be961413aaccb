//! `-e calls` in C and C++ that was built with `-finstrument-functions`.
//!
//! The hooks run inside signal handlers and allocators, so once the session is open they neither lock nor allocate.

mod numbers;
mod shadow;

use std::cell::{Cell, UnsafeCell};
use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU32, compiler_fence};
use std::{ptr, thread};

use ascribe_wire::calls::{Arena, Tree};

use crate::entry::guarded;
use crate::{exit, hello, memory, next, session};
use shadow::{Entry, Shadow};

const UNTRIED: u32 = 0;
const OPENING: u32 = 1;
const TRIED: u32 = 2;

static STATE: AtomicU32 = AtomicU32::new(UNTRIED);
/// Null unless calls are counted. It is never freed.
static ARENA: AtomicPtr<Arena> = AtomicPtr::new(ptr::null_mut());
/// The key whose destructor frees a thread's shadow stack.
static KEY: AtomicU32 = AtomicU32::new(u32::MAX);

struct Thread {
    /// While a hook runs, the stack pointer of its caller. Otherwise 0.
    busy_at: Cell<usize>,
    counter: UnsafeCell<Counter>,
}

struct Counter {
    tree: Option<Tree>,
    shadow: Shadow,
}

thread_local! {
    static THREAD: Thread =
        const { Thread { busy_at: Cell::new(0), counter: UnsafeCell::new(Counter { tree: None, shadow: Shadow::new() }) } };
}

fn arena() -> Option<&'static Arena> {
    // SAFETY: it is null, or was leaked by `open`.
    unsafe { ARENA.load(Acquire).as_ref() }
}

/// Connects at the first call, so that programs without the hooks cost the recorder nothing.
#[cold]
fn open() -> Option<&'static Arena> {
    if STATE.compare_exchange(UNTRIED, OPENING, SeqCst, SeqCst).is_ok() {
        guarded(|| {
            let invitation = hello::invitation().filter(|invitation| invitation.config.calls.is_some())?;
            (session::with(|_| ()).is_some() || session::open_invited(invitation)).then_some(())?;
            let arena = session::with(|session| session.arena().cloned())??;
            let mut key = KEY.load(Relaxed);
            // SAFETY: `key` is live, and the library is never unloaded.
            (key != u32::MAX || unsafe { libc::pthread_key_create(&mut key, Some(on_thread_end)) } == 0)
                .then_some(())?;
            KEY.store(key, Relaxed);
            ARENA.store(Arc::into_raw(arena).cast_mut(), Release);
            Some(())
        });
        STATE.store(TRIED, SeqCst);
    }
    while STATE.load(SeqCst) == OPENING {
        thread::yield_now();
    }
    arena()
}

/// Runs `work`, unless this call interrupts another hook on the same thread.
#[inline(always)]
fn exclusively<T>(stack_pointer: usize, work: impl FnOnce(&mut Counter) -> T) -> Option<T> {
    THREAD.with(|thread| {
        // A hook further down the stack was left by a jump out of a signal handler.
        if thread.busy_at.get() > stack_pointer {
            return None;
        }
        thread.busy_at.set(stack_pointer);
        compiler_fence(SeqCst);
        // SAFETY: the counter is this thread's, and `busy_at` keeps out signal handlers.
        let result = work(unsafe { &mut *thread.counter.get() });
        compiler_fence(SeqCst);
        thread.busy_at.set(0);
        Some(result)
    })
}

impl Counter {
    /// Starts the thread's tree. In a forked child, calls are in progress already.
    #[cold]
    fn plant(&mut self, arena: &Arena) {
        let mut tree = Tree::new(arena, arena.names().add_thread(memory::thread_id() as u32, None));
        let mut context = tree.root();
        for entry in self.shadow.entries() {
            context = tree.enter(arena, context, numbers::of(arena, entry.function), 0);
            entry.context = context;
        }
        self.tree = Some(tree);
    }

    /// Returns whether the call was counted.
    #[inline(always)]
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
pub extern "C" fn on_enter(function: usize, call_site: usize, frame: &usize) {
    let stack_pointer = ptr::from_ref(frame).expose_provenance() + size_of::<usize>();
    let entry = Entry { function, call_site, stack_pointer, hook_site: *frame, context: 0 };
    if exclusively(stack_pointer, |counter| counter.enter(entry)).flatten().is_none()
        && let Some(arena) = arena()
    {
        arena.names().spill(numbers::of(arena, function));
    }
}

pub extern "C" fn on_exit(function: usize, _call_site: usize, frame: &usize) {
    exclusively(ptr::from_ref(frame).addr() + size_of::<usize>(), |counter| counter.shadow.leave(function));
}

extern "C" fn on_thread_end(_: *mut c_void) {
    THREAD.with(|thread| thread.busy_at.set(0));
    exclusively(usize::MAX, |counter| counter.shadow.free());
}

/// A forked child counts into an arena of its own.
pub fn on_fork() {
    STATE.store(UNTRIED, SeqCst);
    if !ARENA.swap(ptr::null_mut(), SeqCst).is_null() {
        numbers::forget();
        exclusively(usize::MAX, |counter| counter.tree = None);
    }
}

/// Whether the recorder has functions to name, for which it may need the process.
pub fn are_counted() -> bool {
    arena().is_some()
}

/// Another library may come to lie at the same addresses.
#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(library: *mut c_void) -> c_int {
    if are_counted() {
        exit::hold();
    }
    // SAFETY: the caller's argument is passed on.
    let result = unsafe { next::dlclose()(library) };
    if are_counted() {
        numbers::forget();
    }
    result
}
