//! Keeps the agent's signal unblocked in a thread that blocks every signal. Else the thread would not be sampled, and
//! the pending signal would come out of its next `sigwait` or `signalfd`.

use std::ffi::c_int;

use crate::entry::guarded;
use crate::timers::SIGNAL;
use crate::{next, session, signals};

/// No program names this signal, so a set that has it was filled, and means nothing by the agent's.
const UNUSED_SIGNAL: c_int = libc::SIGSTKFLT;

type Change = unsafe extern "C" fn(c_int, *const libc::sigset_t, *mut libc::sigset_t) -> c_int;

fn has(set: &libc::sigset_t, signal: c_int) -> bool {
    // SAFETY: the set is live.
    unsafe { libc::sigismember(set, signal) == 1 }
}

/// # Safety
/// The arguments must be right for `change`.
unsafe fn change_mask(change: Change, how: c_int, new: *const libc::sigset_t, old: *mut libc::sigset_t) -> c_int {
    // SAFETY: the caller's sets are used as libc would use them.
    unsafe {
        if guarded(|| session::with(signals::is_claimed)) != Some(Some(true)) || signals::has_programs_handler() {
            return change(how, new, old);
        }
        let mut own = new.as_ref().copied();
        if let Some(set) = own.as_mut().filter(|set| how != libc::SIG_UNBLOCK && has(set, SIGNAL)) {
            if has(set, UNUSED_SIGNAL) {
                libc::sigdelset(set, SIGNAL);
            } else if how == libc::SIG_BLOCK && !signals::is_shared() {
                guarded(|| session::with(|session| session.is_in_own_process().then(|| signals::give_up(session))));
            }
        }
        let result = change(how, own.as_ref().map_or(new, |own| own), old);
        if let Some(old) = old.as_mut().filter(|old| result == 0 && has(old, UNUSED_SIGNAL)) {
            libc::sigaddset(old, SIGNAL);
        }
        result
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigprocmask(how: c_int, new: *const libc::sigset_t, old: *mut libc::sigset_t) -> c_int {
    // SAFETY: the caller's arguments are passed on.
    unsafe { change_mask(next::sigprocmask(), how, new, old) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_sigmask(how: c_int, new: *const libc::sigset_t, old: *mut libc::sigset_t) -> c_int {
    // SAFETY: the caller's arguments are passed on.
    unsafe { change_mask(next::pthread_sigmask(), how, new, old) }
}
