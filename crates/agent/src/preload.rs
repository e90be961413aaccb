//! The agent under `LD_PRELOAD`, where it follows threads and forks by standing in for functions of libc.
//!
//! A JVM that loads the library as an agent does not see these definitions.

use std::ffi::{c_char, c_int, c_void};

use ascribe_wire::Config;

use crate::entry::{self, guarded};
use crate::jvm::EnlargedStack;
use crate::next::{self, StartRoutine, Strings};
use crate::{
    alternate_stacks, chain, device, exit, functions, heap, libraries, lifecycle, loader_lock, native_memory, python,
    session, signals, threads, timers,
};

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = on_load;

extern "C" fn on_load() {
    guarded(|| {
        entry::silence_panics();
        next::resolve();
        loader_lock::locate();
        // SAFETY: `on_fork` is never unloaded.
        unsafe { libc::pthread_atfork(Some(python::before_fork), None, Some(on_fork)) };
        let is_wanted =
            |config: &Config| config.cpu_timer.is_some() || config.native_interval.is_some() || heap::is_wanted(config);
        if libraries::is_agent_preloaded() != Some(true) || !lifecycle::join(is_wanted) {
            return heap::stop();
        }
        session::with(|session| {
            if heap::is_wanted(&session.config) {
                heap::start(session)
            } else {
                heap::stop()
            }
            // A launcher loads its JVM later, which must be there to be told from the other libraries.
            if !heap::is_java_launcher() {
                native_memory::start(session);
            }
            if session.config.cpu_timer.is_some() {
                threads::intercept();
                signals::claim(session);
                threads::follow_this_thread(session);
                // Other libraries' constructors run first, and may have started threads.
                threads::follow_all_threads(session);
            }
        });
    });
}

extern "C" fn on_fork() {
    guarded(|| {
        loader_lock::on_fork();
        functions::on_fork();
        chain::on_fork();
        let was_detaching = session::with(|session| session.is_detaching())?;
        let has_work = threads::are_intercepted() || heap::is_on() || native_memory::is_on() || python::is_sampled();
        let launch = session::drop_inherited().filter(|_| has_work && !was_detaching);
        if !launch.is_some_and(lifecycle::open_launched) {
            signals::restore();
            heap::stop();
        }
        session::with(|session| {
            heap::start(session);
            if threads::are_intercepted() {
                signals::claim(session);
                threads::follow_this_thread(session);
            }
            python::on_fork(session);
        })
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    routine: StartRoutine,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the caller's arguments are passed on.
    unsafe {
        let _enlarged = EnlargedStack::of(attributes.cast_mut());
        let create = |routine, argument| next::pthread_create()(thread, attributes, routine, argument);
        if threads::are_intercepted() {
            threads::create_prepared(create, threads::follow_this_thread, routine, argument)
        } else {
            create(routine, argument)
        }
    }
}

/// Lets `change` see and set the action of `signal` as if the agent had no handler.
fn change_action<T>(signal: c_int, handler: impl FnOnce() -> Option<usize>, change: impl FnOnce() -> T) -> T {
    if signal != timers::SIGNAL || session::with(|session| session.is_in_own_process()) != Some(true) {
        return change();
    }
    guarded(|| {
        if handler().is_some_and(signals::is_function) {
            session::with(signals::give_up);
        }
        signals::restore();
    });
    let result = change();
    guarded(|| session::with(signals::renew_claim));
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: the caller's arguments are read as libc would read them, and passed on.
    let result =
        unsafe { change_action(signal, || Some(new.as_ref()?.sa_sigaction), || next::sigaction()(signal, new, old)) };
    if result == 0 && !new.is_null() {
        alternate_stacks::protect(signal);
    }
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(signal: c_int, handler: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: the caller's arguments are passed on.
    change_action(signal, || Some(handler), || unsafe { next::signal()(signal, handler) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: *const libc::stack_t, old: *mut libc::stack_t) -> c_int {
    // SAFETY: the caller's arguments are passed on, and read only if the kernel could read them.
    unsafe {
        let result = next::sigaltstack()(new, old);
        if result == 0 && !new.is_null() {
            alternate_stacks::note(&*new);
        }
        result
    }
}

fn before_leaving() {
    guarded(device::flush_before_leaving);
    exit::hold();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _exit(status: c_int) -> ! {
    before_leaving();
    // SAFETY: the call has no preconditions.
    unsafe { next::_exit()(status) }
}

/// Shells try each directory of `PATH` in turn, and only the attempt that will succeed is worth a hold.
unsafe fn hold_if_executable(path: *const c_char) {
    // SAFETY: the kernel checks the pointer.
    if guarded(|| unsafe { libc::access(path, libc::X_OK) }) == Some(0) {
        before_leaving();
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
    before_leaving();
    // SAFETY: the caller's arguments are passed on.
    unsafe { next::execvp()(file, arguments) }
}
