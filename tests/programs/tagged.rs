//! An engine with nested scopes, one of which panics. It prints each tag's share by its own count of steps.

use std::hint::black_box;
use std::panic;

use ascribe_tags::Tag;

#[inline(always)]
fn spin(steps: u64) -> u64 {
    (0..steps).fold(1, |x: u64, step| (x ^ (x >> 7)).wrapping_mul(0x9E37_79B9_7F4A_7C15).wrapping_add(step))
}

fn main() {
    panic::set_hook(Box::new(|_| {}));
    let query = Tag::ROOT.define("query", "<q1>");
    let [scan, filter, failing] = ["Scan", "Filter", "Failing"].map(|name| query.define("operator", name));
    let steps = black_box(300_000);
    let work = || {
        for _ in 0..250 {
            scan.scope(|| {
                black_box(filter.scope(|| spin(2 * steps)));
                let _ = panic::catch_unwind(|| failing.scope(|| panic!("{}", spin(steps))));
                black_box(spin(4 * steps));
            });
            scan.count_rows(1000);
        }
    };
    std::thread::scope(|threads| _ = threads.spawn(work));
    println!("Scan {}\nFilter {}\nFailing {}", 4.0 / 7.0, 2.0 / 7.0, 1.0 / 7.0);
}
