//! Random numbers for sampling decisions, without locks or thread-local state.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A number from 0 up to, but without, `limit`.
pub fn below(limit: u64) -> u64 {
    static COUNTER: AtomicU64 = AtomicU64::new(0);
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;

    // The clock keeps forked children from repeating each other.
    let mut bits = COUNTER.fetch_add(ODD, Relaxed) ^ ascribe_wire::now();
    for _ in 0..3 {
        bits = (bits ^ bits >> 32).wrapping_mul(ODD);
    }
    ((u128::from(bits) * u128::from(limit)) >> 64) as u64
}
