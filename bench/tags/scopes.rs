//! Prints the nanoseconds of a step that is bare, inside a scope, and between two readings of the clock.

use std::hint::black_box;
use std::time::Instant;

use ascribe_tags::Tag;

const STEPS: u32 = 2_000_000;

fn time<T>(step: impl Fn(u32) -> T) -> f64 {
    let start = Instant::now();
    (0..STEPS).for_each(|number| _ = black_box(step(number)));
    start.elapsed().as_nanos() as f64 / f64::from(STEPS)
}

fn main() {
    let tag = Tag::ROOT.define("operator", "step");
    let timed = |number| {
        let start = Instant::now();
        (black_box(number), start.elapsed())
    };
    println!("{} {} {}", time(|number| number), time(|number| tag.scope(|| number)), time(timed));
}
