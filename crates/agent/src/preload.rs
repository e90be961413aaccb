//! The agent under `LD_PRELOAD`, where it follows threads and forks by standing in for functions of libc.
//!
//! A JVM that loads the library as an agent does not see these definitions.

use std::ffi::{c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ascribe_wire::Config;

use crate::entry::{self, guarded};
use crate::next::{self, StartRoutine, Strings};
use crate::{exit, functions, heap, memory, session, signals, timers};

static IS_ACTIVE: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = on_load;

/// Whether new threads get their timers from here.
pub fn is_active() -> bool {
    IS_ACTIVE.load(Relaxed)
}

pub fn is_preloaded() -> Option<bool> {
    let (own_name, list) = (memory::own_file_name()?, std::env::var_os("LD_PRELOAD")?);
    Some(list.as_bytes().split(|byte| b": ".contains(byte)).any(|path| path.ends_with(own_name)))
}

extern "C" fn on_load() {
    guarded(|| {
        entry::silence_panics();
        next::resolve();
        // SAFETY: `on_fork` is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(on_fork)) };
        let is_wanted = |config: &Config| config.cpu_timer.is_some() || heap::is_wanted(config);
        if is_preloaded() != Some(true) || !session::join(is_wanted) {
            return heap::stop();
        }
        session::with(|session| {
            if heap::is_wanted(&session.config) {
                heap::start(session)
            } else {
                heap::stop()
            }
            if session.config.cpu_timer.is_some() {
                IS_ACTIVE.store(true, Relaxed);
                signals::claim(session);
                timers::follow_this_thread(session);
                // Other libraries' constructors run first, and may have started threads.
                timers::follow_all_threads(session);
            }
        });
    });
}

extern "C" fn on_fork() {
    guarded(|| {
        functions::on_fork();
        let was_detaching = session::with(|session| session.is_detaching())?;
        let invitation = session::disown().filter(|_| (is_active() || heap::is_on()) && !was_detaching);
        if !invitation.is_some_and(session::open_invited) {
            signals::restore();
            heap::stop();
        }
        session::with(|session| {
            heap::start(session);
            if is_active() {
                signals::claim(session);
                timers::follow_this_thread(session);
            }
        })
    });
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Start {
    routine: StartRoutine,
    argument: *mut c_void,
}

unsafe extern "C-unwind" fn start_sampled(start: *mut c_void) -> *mut c_void {
    #[inline(never)]
    extern "C" fn prepare(start: *mut Start) -> Start {
        guarded(|| session::with(timers::follow_this_thread));
        // SAFETY: `pthread_create` boxed it for this thread alone.
        *unsafe { Box::from_raw(start) }
    }

    let Start { routine, argument } = prepare(start.cast());
    // SAFETY: the program's own routine and argument. As a tail call it leaves no frame of the agent on the stack.
    unsafe { routine(argument) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    routine: StartRoutine,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the caller's arguments are passed on, and the box is freed by the new thread or, without one, here.
    unsafe {
        let _roomier = crate::jvm::RoomierStack::of(attributes.cast_mut());
        if !is_active() {
            return next::pthread_create()(thread, attributes, routine, argument);
        }
        let start = Box::into_raw(Box::new(Start { routine, argument }));
        let error = next::pthread_create()(thread, attributes, start_sampled, start.cast());
        if error != 0 {
            drop(Box::from_raw(start));
        }
        error
    }
}

/// Lets `change` see and set the action of `signal` as if the agent had no handler.
fn change_action<T>(signal: c_int, handler: impl FnOnce() -> Option<usize>, change: impl FnOnce() -> T) -> T {
    if signal != signals::SIGNAL || session::with(|session| session.is_in_own_process()) != Some(true) {
        return change();
    }
    guarded(|| {
        if handler().is_some_and(signals::is_function) {
            session::with(signals::concede);
        }
        signals::restore();
    });
    let result = change();
    guarded(|| session::with(|session| signals::is_claimed(session).then(|| signals::claim(session))));
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: the caller's arguments are read as libc would read them, and passed on.
    unsafe { change_action(signal, || Some(new.as_ref()?.sa_sigaction), || next::sigaction()(signal, new, old)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(signal: c_int, handler: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: the caller's arguments are passed on.
    change_action(signal, || Some(handler), || unsafe { next::signal()(signal, handler) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _exit(status: c_int) -> ! {
    exit::hold();
    // SAFETY: the call has no preconditions.
    unsafe { next::_exit()(status) }
}

/// Shells try each directory of `PATH` in turn, and only the attempt that will succeed is worth a hold.
unsafe fn hold_if_executable(path: *const c_char) {
    // SAFETY: the kernel checks the pointer.
    if guarded(|| unsafe { libc::access(path, libc::X_OK) }) == Some(0) {
        exit::hold();
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execve(path: *const c_char, arguments: Strings, environment: Strings) -> c_int {
    // SAFETY: the caller's arguments are passed on.
    unsafe {
        hold_if_executable(path);
        next::execve()(path, arguments, environment)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(path: *const c_char, arguments: Strings) -> c_int {
    // SAFETY: the caller's arguments are passed on.
    unsafe {
        hold_if_executable(path);
        next::execv()(path, arguments)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(file: *const c_char, arguments: Strings) -> c_int {
    exit::hold();
    // SAFETY: the caller's arguments are passed on.
    unsafe { next::execvp()(file, arguments) }
}
