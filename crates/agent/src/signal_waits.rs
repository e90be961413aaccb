//! Keeps the agent's signal from a program that waits for signals. A thread that blocks it gets it from its timer all
//! the same.
//!
//! The exported names take effect under `LD_PRELOAD`. A Python interpreter is bound to the functions behind them.

use std::ffi::c_int;
use std::{mem, ptr};

use crate::entry::guarded;
use crate::next::Pointer;
use crate::timers::SIGNAL;
use crate::{next, session, signals};

fn is_raised_by_agent() -> bool {
    guarded(|| session::with(signals::is_claimed)) == Some(Some(true))
}

/// Stands in for `sigpending`.
pub unsafe extern "C" fn list_pending(set: *mut libc::sigset_t) -> c_int {
    // SAFETY: the caller's argument is passed on, and changed only if libc could write to it.
    unsafe {
        match next::sigpending()(set) {
            0 if is_raised_by_agent() => libc::sigdelset(set, SIGNAL),
            result => result,
        }
    }
}

/// Stands in for `sigtimedwait`.
pub unsafe extern "C-unwind" fn wait_until(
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
            let signal = next::sigtimedwait()(set, info, timeout);
            if signal < 0 || !signals::is_own(info) {
                return signal;
            }
        }
    }
}

/// Stands in for `sigwaitinfo`.
pub unsafe extern "C-unwind" fn wait_for_info(set: *const libc::sigset_t, info: *mut libc::siginfo_t) -> c_int {
    // SAFETY: the caller's arguments are passed on.
    unsafe { wait_until(set, info, ptr::null()) }
}

/// Stands in for `sigwait`.
pub unsafe extern "C-unwind" fn wait(set: *const libc::sigset_t, signal: *mut c_int) -> c_int {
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

/// Stands in for `signalfd`, whose reads cannot be filtered.
unsafe fn open_descriptor(descriptor: c_int, set: *const libc::sigset_t, flags: c_int) -> c_int {
    // SAFETY: the caller's arguments are used as libc would use them.
    unsafe {
        let clashes = |set: &libc::sigset_t| libc::sigismember(set, SIGNAL) == 1 && is_raised_by_agent();
        let Some(mut set) = set.as_ref().copied().filter(clashes) else {
            return next::signalfd()(descriptor, set, flags);
        };
        // A set with the last signal was filled, and means nothing by this one.
        if libc::sigismember(&set, libc::SIGRTMAX()) == 1 {
            libc::sigdelset(&mut set, SIGNAL);
        } else {
            guarded(|| session::with(signals::give_up));
        }
        next::signalfd()(descriptor, &set, flags)
    }
}

/// Runs a wait that sets `mask` for its time. A pending signal of the agent's would end it at once.
unsafe fn with_mask(mask: *const libc::sigset_t, wait: impl FnOnce(*const libc::sigset_t) -> c_int) -> c_int {
    // SAFETY: the caller's mask is read as the kernel would read it.
    let Some(mut own) = unsafe { mask.as_ref() }.copied().filter(|_| is_raised_by_agent()) else { return wait(mask) };
    // SAFETY: the set is live.
    unsafe { libc::sigaddset(&mut own, SIGNAL) };
    wait(&own)
}

/// Exports stand-ins for functions whose last parameter is such a mask.
macro_rules! masked_waits {
    ($($name:ident($($parameter:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($parameter: $type,)* mask: *const libc::sigset_t) -> c_int {
            // SAFETY: the caller's arguments are passed on.
            unsafe { with_mask(mask, |mask| next::$name()($($parameter,)* mask)) }
        }
    )*};
}

masked_waits! {
    sigsuspend();
    ppoll(descriptors: Pointer, count: libc::nfds_t, timeout: Pointer);
    pselect(count: c_int, readable: Pointer, writable: Pointer, exceptional: Pointer, timeout: Pointer);
    epoll_pwait(descriptor: c_int, events: Pointer, capacity: c_int, timeout: c_int);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigpending(set: *mut libc::sigset_t) -> c_int {
    // SAFETY: the caller's argument is passed on.
    unsafe { list_pending(set) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn sigtimedwait(
    set: *const libc::sigset_t,
    info: *mut libc::siginfo_t,
    timeout: *const libc::timespec,
) -> c_int {
    // SAFETY: the caller's arguments are passed on.
    unsafe { wait_until(set, info, timeout) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn sigwaitinfo(set: *const libc::sigset_t, info: *mut libc::siginfo_t) -> c_int {
    // SAFETY: the caller's arguments are passed on.
    unsafe { wait_for_info(set, info) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn sigwait(set: *const libc::sigset_t, signal: *mut c_int) -> c_int {
    // SAFETY: the caller's arguments are passed on.
    unsafe { wait(set, signal) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signalfd(descriptor: c_int, set: *const libc::sigset_t, flags: c_int) -> c_int {
    // SAFETY: the caller's arguments are passed on.
    unsafe { open_descriptor(descriptor, set, flags) }
}
