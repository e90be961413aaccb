//! The thread that empties the kernel's rings, and hands their records on in the order of time.

use std::io::PipeReader;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

use ascribe_attach::Listener;
use ascribe_linux::{clock, signals};

use super::backlog::Backlog;
use super::batch::{Breakpoints, Input, SampleBatch};
use super::entrants::Entrants;
use super::poll_interval::PollInterval;
use super::sampler::Sampler;

pub struct Collector {
    pub sampler: Option<Sampler>,
    /// Only for a cgroup.
    pub entrants: Option<Entrants>,
    pub listener: Option<Listener>,
    /// When to enable the sampler. None if the command's `exec` has done that.
    pub begin_at: Option<u64>,
    /// Written to, to stop the recording.
    pub stop: PipeReader,
    pub backlog: Arc<Backlog>,
    pub breakpoints: Receiver<Breakpoints>,
    pub batches: Sender<SampleBatch>,
    pub interval: PollInterval,
}

impl Collector {
    /// Returns whether the recording should stop, and whether an agent has called.
    fn wait(&mut self, timeout: u64) -> (bool, bool) {
        let mut fds = vec![self.stop.as_fd()];
        fds.extend(self.listener.as_ref().map(AsFd::as_fd));
        fds.extend(self.sampler.iter().flat_map(Sampler::rings));
        let first_wake_up = fds.len();
        fds.extend(self.sampler.iter().flat_map(Sampler::wake_ups));
        let readable = signals::wait_readable(&fds, Duration::from_nanos(timeout));
        if readable[first_wake_up..].contains(&true) {
            self.interval.hasten();
        }
        (readable[0], self.listener.is_some() && readable[1])
    }

    /// A record's cause was written before it, so all causes of what happened before `until` are here. Later records
    /// wait in `pending`, since theirs may not be.
    fn send(&mut self, pending: &mut Vec<(u64, Input)>, until: u64) -> bool {
        pending.sort_by_key(|(time, _)| *time);
        let later = pending.split_off(pending.partition_point(|(time, _)| *time <= until));
        let mut inputs = std::mem::replace(pending, later);
        if let Some(sampler) = &mut self.sampler {
            sampler.weigh_samples(&mut inputs, until);
        }
        let bytes = self.backlog.admit(&mut inputs, until);
        let has_agent = inputs.iter().any(|(_, input)| matches!(input, Input::Agent(_)));
        self.batches.send(SampleBatch { until, inputs, bytes, has_agent }).is_ok()
    }

    pub fn run(mut self) {
        ascribe_linux::hurry_this_thread();
        let mut pending = Vec::new();
        loop {
            if let Some(sampler) = &mut self.sampler {
                sampler.set_calm(self.interval.is_calm());
            }
            let wake_at = self.interval.wake_at().min(self.begin_at.unwrap_or(u64::MAX));
            let (stop, agent_called) = self.wait(wake_at.saturating_sub(clock::monotonic()));
            if self.begin_at.take_if(|at| clock::monotonic() >= *at).is_some() {
                pending.push((clock::monotonic(), Input::Began));
                if let Some(sampler) = &mut self.sampler {
                    sampler.start();
                }
            }
            if stop && let Some(sampler) = &mut self.sampler {
                sampler.stop();
            }

            let now = clock::monotonic();
            if agent_called && let Some(listener) = &mut self.listener {
                pending.extend(listener.accept().into_iter().map(|channel| (now, Input::Agent(channel))));
            }
            if let (Some(sampler), Ok(breakpoints)) = (&mut self.sampler, self.breakpoints.try_recv()) {
                pending.push((now, Input::Note(sampler.watch(&breakpoints))));
            }
            if let Some(sampler) = &mut self.sampler {
                sampler.drain(&mut pending);
                if !stop {
                    sampler.follow_affinities(&mut pending);
                }
                if let Some(entrants) = self.entrants.as_mut().filter(|_| !stop && self.begin_at.is_none()) {
                    entrants.admit(sampler, &mut pending);
                }
            }
            if stop {
                if let Some(sampler) = &mut self.sampler {
                    sampler.count_last_losses(&mut pending);
                }
                self.send(&mut pending, clock::monotonic());
                return;
            }
            if agent_called || self.interval.is_due(now, &pending) {
                self.interval.sending(now, &pending, self.backlog.hurry_until());
                if agent_called {
                    self.interval.send_another_soon();
                }
                if !self.send(&mut pending, now) {
                    return;
                }
            }
        }
    }
}
