//! When threads stop getting call trees of their own. A tree outlives its thread, so a program that starts a thread for
//! each request would spend its budget on copies of one tree. Later threads take over those of ended ones instead.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

const MOST_ENDED: u32 = 1000;

static ENDED: AtomicU32 = AtomicU32::new(0);

/// A thread with a tree of its own has ended.
pub fn note_end() {
    ENDED.fetch_add(1, Relaxed);
}

pub fn is_high() -> bool {
    ENDED.load(Relaxed) >= MOST_ENDED
}

pub fn forget() {
    ENDED.store(0, Relaxed);
}
