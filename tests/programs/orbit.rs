//! Inlined and mangled Rust frames.

use std::hint::black_box;

struct Planet(f64);

impl Planet {
    #[inline(always)]
    fn advance(&mut self) {
        self.0 = (self.0 * 1.5 + 1.0).sqrt();
    }
}

#[inline(never)]
fn simulate(steps: u64) -> f64 {
    let mut planet = Planet(1.0);
    for _ in 0..steps {
        planet.advance();
    }
    planet.0
}

fn main() {
    println!("{}", simulate(black_box(40_000_000)));
}
