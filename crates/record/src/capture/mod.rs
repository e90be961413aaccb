//! The thread that empties the kernel's rings, and hands their records on in the order of time.

mod backlog;
mod events;
mod gears;
mod permission;
mod plans;
mod sampler;
mod tempo;

use std::io::PipeReader;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

use ascribe_attach::{Channel, Listener};
use ascribe_linux::perf::{Record, Sample};
use ascribe_linux::{Pid, clock, signals};
use ascribe_model::Diagnostic;

pub(crate) use backlog::Backlog;
pub(crate) use permission::{explain_bpf_denial, explain_perf_denial, may_sample_kernel};
pub(crate) use sampler::{COMFORTABLE_RING, Sampler, allocate_rings};
pub(crate) use tempo::Tempo;

/// What a sample counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Measure {
    CpuTime,
    /// The source at this index of the options.
    Counter(usize),
    /// A page fault, for `-e data`.
    FirstTouch,
    /// A PEBS or IBS sample, for `-e data`.
    Load,
    /// A hit of one of the [`Breakpoints`].
    Refill,
}

/// Asks for a sample whenever a thread of the process runs one of these instructions.
pub(crate) struct Breakpoints {
    pub pid: Pid,
    pub addresses: Vec<u64>,
}

pub(crate) enum Input {
    /// Sampling has started, on processes that may have been running for a while.
    Began,
    Sample(Measure, Sample),
    /// Mappings, names, forks and exits.
    Change(Record),
    /// Records that found a ring full, and how much of `measure` they would have stood for.
    Lost {
        count: u64,
        measure: Measure,
        weight: u64,
    },
    Agent(Channel),
    Note(Diagnostic),
}

fn stack_bytes(inputs: &[(u64, Input)]) -> usize {
    inputs.iter().map(|(_, input)| if let Input::Sample(_, sample) = input { sample.stack.len() } else { 0 }).sum()
}

/// Everything that happened up to `until`, with its times.
pub(crate) struct Parcel {
    pub until: u64,
    pub inputs: Vec<(u64, Input)>,
    /// Of stack copies.
    pub bytes: usize,
}

pub(crate) struct Collector {
    pub sampler: Option<Sampler>,
    pub listener: Option<Listener>,
    /// When to enable the sampler. None if the command's `exec` has done that.
    pub begin_at: Option<u64>,
    /// Written to, to stop the recording.
    pub stop: PipeReader,
    pub backlog: Arc<Backlog>,
    pub breakpoints: Receiver<Breakpoints>,
    pub parcels: Sender<Parcel>,
    pub tempo: Tempo,
}

impl Collector {
    /// Returns whether the recording should stop, and whether an agent has called.
    fn wait(&self, timeout: u64) -> (bool, bool) {
        let mut fds = vec![self.stop.as_fd()];
        fds.extend(self.listener.as_ref().map(AsFd::as_fd));
        fds.extend(self.sampler.iter().flat_map(Sampler::rings));
        let readable = signals::wait_readable(&fds, Duration::from_nanos(timeout));
        (readable[0], self.listener.is_some() && readable[1])
    }

    /// A record's cause was written before it, so all causes of what happened before `until` are here. Later records
    /// wait in `pending`, since theirs may not be.
    fn send(&mut self, pending: &mut Vec<(u64, Input)>, until: u64) -> bool {
        pending.sort_by_key(|(time, _)| *time);
        let later = pending.split_off(pending.partition_point(|(time, _)| *time <= until));
        let mut inputs = std::mem::replace(pending, later);
        if let Some(sampler) = &mut self.sampler {
            sampler.shift_gears(&mut inputs, until);
        }
        let bytes = self.backlog.admit(&mut inputs, until);
        self.parcels.send(Parcel { until, inputs, bytes }).is_ok()
    }

    pub fn run(mut self) {
        ascribe_linux::hurry_this_thread();
        let mut pending = Vec::new();
        loop {
            let wake_at = self.tempo.wake_at().min(self.begin_at.unwrap_or(u64::MAX));
            let (stop, agent_called) = self.wait(wake_at.saturating_sub(clock::monotonic()));
            if self.begin_at.take_if(|at| clock::monotonic() >= *at).is_some() {
                pending.push((clock::monotonic(), Input::Began));
                self.sampler.iter().for_each(Sampler::start);
            }
            if stop && let Some(sampler) = &self.sampler {
                sampler.stop();
            }

            let now = clock::monotonic();
            if agent_called && let Some(listener) = &mut self.listener {
                pending.extend(listener.accept().into_iter().map(|channel| (now, Input::Agent(channel))));
            }
            if let (Some(sampler), Ok(breakpoints)) = (&mut self.sampler, self.breakpoints.try_recv()) {
                pending.push((now, Input::Note(sampler.watch(&breakpoints))));
            }
            self.tempo.drained(now, self.sampler.as_mut().map_or(0.0, |sampler| sampler.drain(&mut pending)));
            if stop {
                self.sampler.iter_mut().for_each(|sampler| sampler.count_losses(0, &mut pending));
                self.send(&mut pending, clock::monotonic());
                return;
            }
            if agent_called || self.tempo.is_due(now, &pending) {
                self.tempo.sending(now, &pending, self.backlog.hurry_until());
                if agent_called {
                    self.tempo.send_another_soon();
                }
                if !self.send(&mut pending, now) {
                    return;
                }
            }
        }
    }
}
