//! The boundary between the program and the agent.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

/// Runs the agent's side of a call from the program. A panic ends here, as `None`, and `errno` is left as it was.
#[inline(always)]
pub fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    // SAFETY: libc gives every thread an errno that lives as long as the thread.
    let errno = unsafe { *libc::__errno_location() };
    let result = panic::catch_unwind(AssertUnwindSafe(work)).ok();
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
    result
}

/// Keeps panics off the program's standard error. The hook belongs to this library's own copy of `std`.
pub fn silence_panics() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| panic::set_hook(Box::new(|_| {})));
}

/// Waits some seconds for `condition`, and returns whether it came true. Never on one of the program's threads.
pub fn poll(mut condition: impl FnMut() -> bool) -> bool {
    (0..5000).any(|round| {
        std::thread::sleep(Duration::from_millis(round.min(1)));
        condition()
    })
}

/// Locks `mutex` even if a panic was caught while it was held.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
