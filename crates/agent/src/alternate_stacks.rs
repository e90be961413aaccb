//! Keeps the agent's signal off alternate signal stacks that have room for only one handler.

use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use crate::entry::guarded;
use crate::timers::SIGNAL;
use crate::{next, signals, threads};

/// With AVX-512 the kernel takes over 3 KiB for each handler, beside what the program's and the agent's need.
const ENOUGH_BYTES: usize = 24 << 10;

static HAS_SMALL: AtomicBool = AtomicBool::new(false);

/// Has the agent's signal wait for the program's handler of `signal`, if that may run on a small stack.
pub fn protect(signal: c_int) {
    if !HAS_SMALL.load(Relaxed) || signal == SIGNAL {
        return;
    }
    // SAFETY: zero is a valid sigaction, and the one that is set is the program's own.
    guarded(|| unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        next::sigaction()(signal, ptr::null(), &mut action);
        if action.sa_flags & libc::SA_ONSTACK != 0 && signals::is_function(action.sa_sigaction) {
            libc::sigaddset(&mut action.sa_mask, SIGNAL);
            next::sigaction()(signal, &action, ptr::null_mut());
        }
    });
}

/// The program has given one of its threads this stack.
pub fn note(stack: &libc::stack_t) {
    let is_small = stack.ss_flags & libc::SS_DISABLE == 0 && stack.ss_size < ENOUGH_BYTES;
    if is_small && threads::are_intercepted() && !HAS_SMALL.swap(true, Relaxed) {
        (1..=libc::SIGRTMAX()).for_each(protect);
    }
}
