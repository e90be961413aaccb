//! Gives the threads of an OpenMP team the calling context of the thread that starts their region.
//!
//! GCC moves a region's body into a function of its own after it has placed the hooks, so nothing else links them.

use std::ffi::CStr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::{calls_in_progress, within_calls};
use crate::elf::{each_object, find_object};

/// libgomp's entries that start a team. Each takes the body and its data first, and has at most eight words.
const ENTRIES: [&CStr; 10] = [
    c"GOMP_parallel",
    c"GOMP_parallel_sections",
    c"GOMP_parallel_loop_static",
    c"GOMP_parallel_loop_dynamic",
    c"GOMP_parallel_loop_guided",
    c"GOMP_parallel_loop_runtime",
    c"GOMP_parallel_loop_nonmonotonic_dynamic",
    c"GOMP_parallel_loop_nonmonotonic_guided",
    c"GOMP_parallel_loop_nonmonotonic_runtime",
    c"GOMP_parallel_loop_maybe_nonmonotonic_runtime",
];
const HOOKS: [Start; ENTRIES.len()] = [
    start::<0>, start::<1>, start::<2>, start::<3>, start::<4>, start::<5>, start::<6>, start::<7>, start::<8>,
    start::<9>,
];

static REAL: [AtomicUsize; ENTRIES.len()] = [const { AtomicUsize::new(0) }; ENTRIES.len()];

type Body = extern "C-unwind" fn(usize);
type Start = extern "C-unwind" fn(Body, usize, usize, usize, usize, usize, usize, usize);

struct Region {
    body: Body,
    data: usize,
    /// The functions that lead to it, and last the body.
    path: Vec<usize>,
}

extern "C-unwind" fn run(region: usize) {
    // SAFETY: `start` has passed its region, and does not return before all threads of the team have.
    let region = unsafe { &*std::ptr::with_exposed_provenance::<Region>(region) };
    within_calls(&region.path, || (region.body)(region.data));
}

extern "C-unwind" fn start<const ENTRY: usize>(
    body: Body,
    data: usize,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) {
    // SAFETY: the address is stored before anything leads here. An entry ignores the words that it does not take.
    let real = unsafe { std::mem::transmute::<usize, Start>(REAL[ENTRY].load(Relaxed)) };
    let mut path = calls_in_progress();
    path.push(body as usize);
    let region = Region { body, data, path };
    real(run, std::ptr::from_ref(&region).expose_provenance(), a, b, c, d, e, f);
}

/// Leads the calls of a runtime that is loaded by now through the hooks, for good.
pub fn install() {
    for ((name, hook), real) in ENTRIES.into_iter().zip(HOOKS).zip(&REAL).filter(|(_, real)| real.load(Relaxed) == 0) {
        find_object(|library| {
            real.store(library.function(name)?, SeqCst);
            Some(library.export_at(name, hook as usize))
        });
    }
    if REAL[0].load(Relaxed) != 0 {
        each_object(|library| {
            library.rebind(|name, address| {
                let entry = ENTRIES.iter().position(|&entry| entry == name)?;
                (address == REAL[entry].load(Relaxed) && address != 0).then_some(HOOKS[entry] as usize)
            });
        });
    }
}
