//! Perf events, their rings and the BPF program, and the thread that empties them.

mod adaptive_period;
mod backlog;
mod batch;
mod collector;
mod cpus;
mod entrants;
mod events;
mod first_periods;
mod losses;
mod permission;
mod plans;
mod poll_interval;
mod rings;
mod sampler;

pub use backlog::Backlog;
pub use batch::{Breakpoints, Input, Measure, SampleBatch};
pub use collector::Collector;
pub use entrants::Entrants;
pub use permission::{explain_bpf_denial, explain_perf_denial, may_sample_kernel};
pub use poll_interval::PollInterval;
pub use rings::{COMFORTABLE_RING, allocate_rings};
pub use sampler::Sampler;
