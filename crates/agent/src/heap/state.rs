//! Whether the heap is followed, and how.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64};

/// Other libraries' constructors allocate before the agent's has run, so it starts out as if it had been asked.
static IS_ON: AtomicBool = AtomicBool::new(true);
pub static FOLLOWS_ALL: AtomicBool = AtomicBool::new(true);
/// The mean bytes between allocation samples, or zero.
pub static INTERVAL: AtomicU64 = AtomicU64::new(0);
/// [`super::thread::OFFSET`] while a session follows the heap, and else zero: one test for all that must be in place.
pub static ACTIVE_OFFSET: AtomicIsize = AtomicIsize::new(0);

#[inline(always)]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

pub fn stop() {
    IS_ON.store(false, Relaxed);
    ACTIVE_OFFSET.store(0, Relaxed);
}
