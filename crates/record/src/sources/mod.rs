//! The sources: each turns samples, events or what it polls for into entries of its own metrics.

mod accel;
mod alloc;
mod calls;
mod counter;
mod cpu;
mod cpu_accounting;
mod data;
mod heap;
mod levels;
mod lock;
mod native_memory;
mod operators;
mod pauses;
mod resident;
mod scheduler;
mod source;
mod spans;
mod throttling;
mod traces;
mod virtual_threads;
mod wall;

use std::sync::Arc;
use std::sync::mpsc::Sender;

pub use source::Source;

use crate::capture::Breakpoints;
use crate::options::{Options, SourceKind};
use crate::setup::{Setup, Status};
use crate::unwind::WalkerSetup;

/// The sources that were asked for, and those that every recording has.
pub fn for_options(
    options: &Options,
    setup: &Setup,
    status: &Arc<Status>,
    walker: WalkerSetup,
    breakpoints: Sender<Breakpoints>,
) -> Vec<Box<dyn Source>> {
    let mut sources: Vec<Box<dyn Source>> = Vec::new();
    for (index, kind) in options.sources.iter().enumerate() {
        sources.push(match kind {
            SourceKind::Cpu => Box::new(cpu::Cpu::new()),
            SourceKind::Wall => Box::new(wall::Wall::new(options, walker)),
            SourceKind::Alloc => Box::new(alloc::Alloc::new(setup.is_tracked.then(|| breakpoints.clone()), walker)),
            SourceKind::Lock => Box::new(lock::Lock::new()),
            SourceKind::NativeMemory => Box::new(native_memory::NativeMemory::new()),
            SourceKind::Calls => Box::new(calls::Calls::new(options)),
            SourceKind::Data => Box::new(data::Data::new(options, walker)),
            SourceKind::Accel => Box::new(accel::Accel::new(options, walker)),
            SourceKind::Counter { name, .. } => Box::new(counter::Counter::new(name, index)),
        });
    }
    if options.has(&SourceKind::NativeMemory) {
        sources.push(Box::new(resident::ResidentSize::new()));
    }
    sources.push(Box::new(virtual_threads::VirtualThreads::new(options)));
    sources.push(Box::new(spans::Spans::new(options)));
    sources.push(Box::new(operators::Operators::new()));
    sources.push(Box::new(pauses::Pauses::new(setup)));
    sources.push(Box::new(throttling::Throttling::new()));
    sources.push(Box::new(scheduler::Scheduler::new(options, setup, status)));
    // Read beside a sampled profile, its CPU time would pass for time that the samples had missed.
    if !options.only_counts_calls() {
        sources.push(Box::new(cpu_accounting::CpuAccounting::new(setup, status)));
    }
    sources
}
