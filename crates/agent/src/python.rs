//! Samples a Python interpreter's threads by signal, where no BPF program can copy their frames.
//!
//! Each thread starts with a timer of the agent's, so that even a short one is seen. The recorder's own, which is
//! faster, takes over from those that last. Python code can ask for every signal's action and wait for any, so the
//! interpreter's own calls of those functions are led here, and never show the agent's signal.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Once, OnceLock};
use std::{mem, ptr};

use ascribe_wire::chain::Spec;
use ascribe_wire::{Head, Kind, now};

use crate::entry::guarded;
use crate::next::{self, StartRoutine};
use crate::session::{self, Session};
use crate::timers::SIGNAL;
use crate::{elf, hello, lifecycle, memory, signals, threads};

static IS_SAMPLED: AtomicBool = AtomicBool::new(false);
/// For the children of `fork`, which cannot wait for the recorder to tell them.
static CHAIN: OnceLock<Spec> = OnceLock::new();
/// What the interpreter would have called. It may be a sanitizer's.
static PTHREAD_CREATE: AtomicUsize = AtomicUsize::new(0);

type Create =
    unsafe extern "C" fn(*mut libc::pthread_t, *const libc::pthread_attr_t, StartRoutine, *mut c_void) -> c_int;

pub fn is_sampled() -> bool {
    IS_SAMPLED.load(SeqCst)
}

fn time_this_thread(session: &Session) {
    if signals::is_claimed(session) && !signals::is_blocked_on_this_thread() && threads::time_this_thread(session) {
        session.send(&Head { kind: Kind::Timed, value: now(), detail: memory::thread_id() as u64, text: "" });
    }
}

unsafe extern "C" fn create_thread(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    routine: StartRoutine,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the address is that of a `pthread_create`, which gets the caller's arguments.
    let create = |routine, argument| unsafe {
        mem::transmute::<usize, Create>(PTHREAD_CREATE.load(SeqCst))(thread, attributes, routine, argument)
    };
    threads::create_prepared(create, time_this_thread, routine, argument)
}

unsafe extern "C" fn change_action(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // A child of `vfork` shares the memory, and not the actions.
    let is_shared = || session::with(Session::is_in_own_process) == Some(true) && signals::is_installed();
    // SAFETY: the caller's arguments are used as libc would use them.
    unsafe {
        if signal != SIGNAL || !is_shared() {
            return next::sigaction()(signal, new, old);
        }
        let before = signals::programs_action();
        if let Some(new) = new.as_ref() {
            signals::set_programs_action(new);
        }
        if let Some(old) = old.as_mut() {
            *old = before;
        }
    }
    0
}

/// A thread that blocks the signal gets it from its timer all the same.
unsafe extern "C" fn list_pending(set: *mut libc::sigset_t) -> c_int {
    // SAFETY: the caller's argument is passed on, and changed only if libc could write to it.
    unsafe { if libc::sigpending(set) == 0 { libc::sigdelset(set, SIGNAL) } else { -1 } }
}

unsafe extern "C-unwind" fn wait_until(
    set: *const libc::sigset_t,
    info: *mut libc::siginfo_t,
    timeout: *const libc::timespec,
) -> c_int {
    // SAFETY: zero is a valid siginfo_t, and the caller's arguments are used as libc would use them.
    unsafe {
        let mut own = mem::zeroed();
        let info = info.as_mut().unwrap_or(&mut own);
        loop {
            // One of the agent's was pending already, so no time has passed.
            let signal = libc::sigtimedwait(set, info, timeout);
            if signal < 0 || !signals::is_own(info) {
                return signal;
            }
        }
    }
}

unsafe extern "C-unwind" fn wait_for_info(set: *const libc::sigset_t, info: *mut libc::siginfo_t) -> c_int {
    // SAFETY: the caller's arguments are passed on.
    unsafe { wait_until(set, info, ptr::null()) }
}

unsafe extern "C-unwind" fn wait(set: *const libc::sigset_t, signal: *mut c_int) -> c_int {
    // SAFETY: the caller's arguments are used as libc would use them.
    unsafe {
        loop {
            match (wait_for_info(set, ptr::null_mut()), *libc::__errno_location()) {
                (-1, libc::EINTR) => {}
                (-1, error) => return error,
                (received, _) => {
                    *signal = received;
                    return 0;
                }
            }
        }
    }
}

fn stand_in(name: &CStr) -> Option<usize> {
    let function = match name.to_bytes() {
        // Without perf events, every thread of the process has a timer already.
        b"pthread_create" if !threads::are_intercepted() => create_thread as *const (),
        b"sigaction" => change_action as *const (),
        b"sigpending" => list_pending as *const (),
        b"sigtimedwait" => wait_until as *const (),
        b"sigwaitinfo" => wait_for_info as *const (),
        b"sigwait" => wait as *const (),
        _ => return None,
    };
    Some(function as usize)
}

fn intercept(interpreter: &elf::Object) -> Option<()> {
    // SAFETY: the name is a C string.
    let create = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"pthread_create".as_ptr()) } as usize;
    // A program that is not position-independent can stand for a function by its own jump to it, which would lead back.
    PTHREAD_CREATE.store(if interpreter.holds(create) { next::pthread_create() as usize } else { create }, SeqCst);
    interpreter.rebind(|name, _| stand_in(name))
}

fn start(interpreter: usize) -> Option<()> {
    if !lifecycle::join(|config| config.python_timer.is_some() || config.cpu_timer.is_some()) {
        // The sooner the recorder sees the interpreter, the fewer samples lack its frames.
        hello::wake(&hello::launch_config()?);
        return None;
    }
    elf::find_object(|object| object.holds(interpreter).then(|| intercept(object)))??;
    signals::share();
    if threads::are_intercepted() {
        return Some(());
    }
    IS_SAMPLED.store(true, SeqCst);
    session::with(|session| {
        signals::claim(session);
        time_this_thread(session);
    })
}

/// The loader calls it, with an address in the interpreter's code.
#[unsafe(no_mangle)]
extern "C" fn ascribe_start_in_python(interpreter: usize) {
    static ONCE: Once = Once::new();
    guarded(|| ONCE.call_once(|| _ = start(interpreter)));
}

pub extern "C" fn before_fork() {
    guarded(|| session::with(|session| session.control().chain().map(|spec| CHAIN.get_or_init(|| spec))));
}

/// With the child's new session.
pub fn on_fork(session: &Session) {
    if let Some(&spec) = CHAIN.get() {
        session.control().set_chain(spec);
    }
    if is_sampled() {
        signals::claim(session);
        time_this_thread(session);
    }
}
