//! The sources: each turns what was observed, or what it polls for, into events of its own metrics.

mod accel;
mod alloc;
mod calls;
mod counter;
mod cpu;
mod data;
mod ledger;
mod lock;
mod pauses;
mod scheduler;
mod spans;
mod throttling;
mod wall;

use std::sync::Arc;

use ascribe_linux::{Pid, clock};
use ascribe_model::Metric;

use crate::capture::Measure;
use crate::decode::{Trace, World};
use crate::session::Shared;
use crate::start::Setting;
use crate::{Options, SourceKind};

#[expect(clippy::large_enum_variant, reason = "it is only ever lent to the sources, and never kept")]
pub(crate) enum Observed {
    Cpu {
        trace: Arc<Trace>,
        weight: u64,
    },
    Lost {
        measure: Measure,
        samples: u64,
        weight: u64,
    },
    /// `source` is its index in the options.
    Counter {
        trace: Arc<Trace>,
        source: usize,
        count: u64,
    },
    /// A sampled page fault, which stands for `faults` of them.
    FirstTouch {
        trace: Arc<Trace>,
        address: u64,
        faults: u64,
    },
    /// An access that the hardware sampled.
    Load {
        trace: Arc<Trace>,
        address: u64,
        cycles: u64,
        data_source: u64,
    },
    /// A later `Live` may name the `object`.
    Alloc {
        trace: Arc<Trace>,
        class: String,
        bytes: u64,
        object: Option<u64>,
    },
    Live {
        object: u64,
        bytes: u64,
    },
    Lock {
        trace: Arc<Trace>,
        class: String,
        duration: u64,
        weight: u64,
    },
    Span {
        name: String,
        duration: u64,
    },
    Device(ascribe_wire::device::Message),
    /// The agent has warned that it cannot follow CUDA.
    CudaUnavailable,
}

pub(crate) struct Observation {
    pub time: u64,
    pub pid: Pid,
    pub tid: Pid,
    pub what: Observed,
}

pub(crate) trait Source {
    fn metrics(&self) -> Vec<Metric>;

    /// Sees every observation, of whichever source.
    fn observe(&mut self, _observation: &Observation, _world: &mut World) {}

    /// Called every 10 ms, or up to 40 where nothing but samples are recorded.
    fn poll(&mut self, _world: &mut World) {}

    /// The last chance to read a process: it is about to exit, or the recording is ending.
    fn settle(&mut self, _pid: Pid, _world: &mut World) {}

    fn finish(&mut self, _world: &mut World) {}
}

/// The sources that were asked for, and those that every recording has.
pub(crate) fn for_options(options: &Options, setting: &Setting, shared: &Arc<Shared>) -> Vec<Box<dyn Source>> {
    let chosen = options.sources.iter().enumerate().map(|(index, kind)| -> Box<dyn Source> {
        match kind {
            SourceKind::Cpu => Box::new(cpu::Cpu::new()),
            SourceKind::Wall => Box::new(wall::Wall::new(options)),
            SourceKind::Alloc => Box::new(alloc::Alloc::new()),
            SourceKind::Lock => Box::new(lock::Lock::new()),
            SourceKind::Calls => Box::new(calls::Calls::new(options)),
            SourceKind::Data => Box::new(data::Data::new(options)),
            SourceKind::Accel => Box::new(accel::Accel::new(options)),
            SourceKind::Counter { name, .. } => Box::new(counter::Counter::new(name, index)),
        }
    });
    let always: [Box<dyn Source>; 4] = [
        Box::new(spans::Spans::new(options)),
        Box::new(pauses::Pauses::new(setting)),
        Box::new(throttling::Throttling::new()),
        Box::new(scheduler::Scheduler::new(options, setting, shared)),
    ];
    // Read beside a sampled profile, its CPU time would pass for time that the samples had missed.
    let ledger =
        (!options.only_counts_calls()).then(|| Box::new(ledger::Ledger::new(setting, shared)) as Box<dyn Source>);
    chosen.chain(always).chain(ledger).collect()
}

/// Says when a periodic poll is due.
struct Timer {
    period: u64,
    last: u64,
}

impl Timer {
    fn new(period: u64) -> Self {
        Self { period, last: 0 }
    }

    /// The time now, if a period has passed.
    fn due(&mut self) -> Option<u64> {
        let now = clock::monotonic();
        (now - self.last >= self.period).then(|| {
            self.last = now;
            now
        })
    }
}
