//! Random numbers for sampling decisions, without locks or thread-local state.

use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::arch;

const ODD: u64 = 0x9e37_79b9_7f4a_7c15;

/// A quick hash, whose high bits are the good ones.
#[inline(always)]
pub fn mix(bits: u64) -> u64 {
    bits.wrapping_mul(ODD)
}

/// The program may trap on floating-point exceptions, or ask which it has raised, as Fortran's runtime does at its end.
fn apart_from_program(compute: impl FnOnce() -> u64) -> u64 {
    let programs = arch::float_state();
    arch::set_float_state(arch::DEFAULT_FLOAT_STATE);
    // The compiler would otherwise be free to compute before or after.
    let result = black_box(black_box(compute)());
    arch::set_float_state(programs);
    result
}

/// The bytes to the next allocation sample, which are exponentially distributed.
pub fn distance(mean: u64) -> u64 {
    const STEPS: u64 = 1 << 40;
    let steps = below(STEPS) + 1;
    apart_from_program(|| (-(steps as f64 / STEPS as f64).ln() * mean as f64) as u64)
}

/// At such distances a block is picked with probability `1 - exp(-size / interval)`. Dividing by that makes the sum
/// unbiased for blocks of every size.
pub fn weight(size: f64, interval: f64) -> u64 {
    apart_from_program(|| (size / -(-size / interval).exp_m1()).round() as u64)
}

/// A number from 0 up to, but without, `limit`.
pub fn below(limit: u64) -> u64 {
    static COUNTER: AtomicU64 = AtomicU64::new(0);

    // The clock keeps forked children from repeating each other.
    let mut bits = COUNTER.fetch_add(ODD, Relaxed) ^ ascribe_wire::now();
    for _ in 0..3 {
        bits = mix(bits ^ bits >> 32);
    }
    ((u128::from(bits) * u128::from(limit)) >> 64) as u64
}
