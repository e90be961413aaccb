//! Gets exact copies for the threads that need more than a fragment: from BPF where it is loaded, and otherwise from the
//! agent's signal handler, which can also copy a virtual thread's frozen frames and an interpreter's chain.

use std::collections::VecDeque;

use ascribe_linux::bpf::{AlternateStack, CopyPlans};
use ascribe_linux::perf::{Event, FRAGMENT_BYTES};
use ascribe_linux::{Pid, clock, proc};
use ascribe_model::Id;
use ascribe_native::Failure;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::notes::Notes;
use crate::options::Options;
use crate::process::{Cause, Process, ProcessTable, Sample};
use crate::runtime::ChainSource;
use crate::setup::Setup;
use crate::tick_weights::TickWeights;
use crate::time::{MILLISECOND, RateLimiter, SECOND, Timer};
use crate::unwind::{Extent, Unwound};

/// Room for the thread's first frame.
const ROOT_FRAME_BYTES: u64 = 256;
/// A thread whose stack's end moves more often switches between stacks, and gets fragments.
const MAX_STACK_MOVES: u8 = 4;
/// Of a thread's last 64 samples, this many must have needed the agent.
const NEEDY_SAMPLES: u32 = 2;
/// After this many periods without an answer, the thread blocks the signal or the program has taken it.
const MAX_UNANSWERED_PERIODS: u64 = 100;
/// The agent's own timer is only as fast as the kernel's tick, whatever the period.
const LEAST_PATIENCE: u64 = 100 * MILLISECOND;
/// A thread may block the signal only for a while.
const ASK_AGAIN_AFTER: u64 = 2 * SECOND;
const NEEDLESS_ANSWERS: u32 = 1000;
/// Each takes a descriptor.
const MAX_SIGNALLED: usize = 400;
const REMEMBERED_ANSWERS: usize = 4096;

/// A timer of ours that raises the agent's signal on one thread.
struct Signalling {
    _timer: Event,
    has_answered: bool,
    needless: u32,
}

/// Some of perf's samples.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub samples: u64,
    pub weight: u64,
}

/// How one thread's stack is copied.
#[derive(Default)]
struct ThreadCopies {
    stack_end: Option<u64>,
    alternate: AlternateStack,
    stack_moves: u8,
    /// One bit for each of the last samples.
    needy: u64,
    signalling: Option<Signalling>,
    /// Since when a timer of the agent's own samples it, until ours answers.
    timed_since: Option<u64>,
    unanswered: Tally,
    /// Samples before this time open no timer.
    deaf_until: u64,
    /// When our timer was opened. The samples being decoded may be much older, and had no signal to answer.
    signalled_since: Option<u64>,
    /// Perf's samples that were left out while nothing answered.
    missed: Option<Tally>,
}

impl ThreadCopies {
    /// Called for each of perf's samples in user mode, which the agent's then replace.
    fn leaves_sampling_to_agent(&mut self, time: u64, weight: u64, patience: u64) -> bool {
        let is_left = self.has_answered() || self.timed_since.is_some_and(|since| time >= since);
        if is_left || self.signalled_since.is_some_and(|since| time >= since) {
            self.unanswered.samples += 1;
            self.unanswered.weight += weight;
        }
        if self.unanswered.weight > patience {
            self.missed = Some(std::mem::take(&mut self.unanswered)).filter(|_| is_left);
            self.stop_signalling();
            self.timed_since = None;
            self.deaf_until = time + ASK_AGAIN_AFTER;
        }
        is_left
    }

    fn stop_signalling(&mut self) {
        (self.signalling, self.signalled_since) = (None, None);
    }

    fn has_answered(&self) -> bool {
        self.signalling.as_ref().is_some_and(|signalling| signalling.has_answered)
    }

    /// Returns whether a sample of the agent's own timer counts.
    fn note_timer_sample(&mut self, time: u64) -> bool {
        self.unanswered = Tally::default();
        !self.has_answered() && self.timed_since.is_some_and(|since| time >= since)
    }

    /// Returns the answer's weight, if the signal was ours.
    fn note_answer(&mut self, was_needed: bool, period: u64) -> Option<u64> {
        let signalling = self.signalling.as_mut()?;
        // The agent's timer has covered the time up to the first, and the last is half a period short of the end.
        let weight = if self.timed_since.is_some() && !signalling.has_answered { period / 2 } else { period };
        signalling.has_answered = true;
        signalling.needless = if was_needed { 0 } else { signalling.needless + 1 };
        self.unanswered = Tally::default();
        if signalling.needless > NEEDLESS_ANSWERS {
            self.stop_signalling();
            self.needy = 0;
        }
        Some(weight)
    }

    /// Where BPF should copy up to from now on. None if there is nothing to tell it.
    fn new_stack_end(&self, pid: Pid, extent: Extent, reading: &mut RateLimiter) -> Option<u64> {
        let lies_above = |sp: u64| self.stack_end.is_some_and(|end| end > sp);
        match extent {
            Extent::Root(sp) if self.stack_end.is_none() => Some(sp + ROOT_FRAME_BYTES),
            // The ring was full, or the stack is past BPF's limit.
            Extent::Beyond { sp, was_exact: false } if lies_above(sp) => None,
            Extent::Switched { sp, .. } if lies_above(sp) => self.stack_end,
            Extent::Beyond { sp, .. } | Extent::Switched { sp, .. } => {
                let mappings = reading.run(|| proc::mappings(pid))?.ok()?;
                Some(mappings.iter().find(|mapping| (mapping.start..mapping.end).contains(&sp))?.end)
            }
            Extent::Root(_) | Extent::Unknown => None,
        }
    }
}

/// What a thread needs that only the process manager can get.
#[derive(PartialEq, Eq)]
pub enum Need {
    Nothing,
    Agent,
}

pub struct ExactCopies {
    copy_plans: Option<CopyPlans>,
    /// By track.
    threads: FxHashMap<Id, ThreadCopies>,
    /// Threads that may have two sets of events. Only perf's own samples say which set they are from.
    doubled: FxHashSet<Pid>,
    /// The tracks of the threads that have had a timer of ours.
    signalled: FxHashMap<Pid, Id>,
    /// Otherwise the agent's timers are all there is.
    has_perf_events: bool,
    period: u64,
    tick_weights: TickWeights,
    /// When and where our signal has lately interrupted threads.
    answers: VecDeque<(u64, (u64, u64))>,
    reading_mappings: RateLimiter,
    cleanup: Timer,
}

impl ExactCopies {
    pub fn new(options: &Options, setup: &mut Setup) -> Self {
        Self {
            copy_plans: setup.copy_plans.clone(),
            signalled: FxHashMap::default(),
            has_perf_events: setup.is_tracked,
            threads: FxHashMap::default(),
            doubled: std::mem::take(&mut setup.found_late),
            // Off perf's period, or one timer could always strike while the other is being handled.
            period: options.period() / 100 * 97,
            tick_weights: TickWeights::default(),
            answers: VecDeque::new(),
            reading_mappings: RateLimiter::default(),
            cleanup: Timer::new(SECOND),
        }
    }

    /// Leaves each moment of a thread's CPU time to perf or to the agent. Returns whether the sample counts.
    pub fn admit(&mut self, sample: &mut Sample) -> bool {
        let (Cause::Cpu { weight }, stack) = (&mut sample.cause, &sample.stack) else { return true };
        let (copies, pid) = (self.threads.get_mut(&sample.track.id), sample.track.pid as Pid);
        if !sample.is_from_agent {
            let Some(copies) = copies.filter(|_| stack.kernel.is_empty()) else { return true };
            let is_before_handover = !copies.has_answered();
            let patience = LEAST_PATIENCE.max(MAX_UNANSWERED_PERIODS * self.period);
            let is_left = copies.leaves_sampling_to_agent(sample.time, *weight, patience);
            if is_left && is_before_handover {
                self.tick_weights.add_unsampled(pid, *weight);
                self.tick_weights.remove_lost(pid, copies.missed.unwrap_or_default().weight);
            }
            return !is_left;
        }
        if *weight > 0 {
            if !self.has_perf_events {
                return true;
            }
            let counts = copies.is_some_and(|copies| copies.note_timer_sample(sample.time));
            if counts {
                *weight = self.tick_weights.weigh(pid, *weight);
            }
            return counts;
        }
        if self.answers.len() == REMEMBERED_ANSWERS {
            self.answers.pop_front();
        }
        let registers = stack.registers.unwrap_or_default();
        self.answers.push_back((sample.time, (registers.sp(), registers.pc())));
        let was_needed = !stack.frozen.is_empty() || !stack.chain.is_empty() || stack.bytes.len() > FRAGMENT_BYTES;
        *weight = copies.and_then(|copies| copies.note_answer(was_needed, self.period)).unwrap_or(0);
        *weight > 0
    }

    /// The samples of a thread that have been left to an agent which never answered.
    pub fn take_missed(&mut self, track: Id) -> Option<Tally> {
        self.threads.get_mut(&track)?.missed.take()
    }

    pub fn thread_timed(&mut self, track: Id, time: u64) {
        self.threads.entry(track).or_default().timed_since = Some(time);
    }

    /// Whether one of perf's samples fell into the delivery or handling of our own signal, whose sample has the same
    /// stack, whole, and stands for that time as well.
    pub fn interrupted_its_own(&self, Unwound { sample, trace, trail, .. }: &Unwound) -> bool {
        let is_same = |(time, place): &(u64, _)| time.abs_diff(sample.time) < MILLISECOND / 2 && trail.contains(place);
        (trace.failure.is_some() || trace.is_live_read) && self.answers.iter().any(is_same)
    }

    pub fn thread_started(&mut self, tid: Pid, parent: Pid) {
        if self.doubled.contains(&parent) {
            self.doubled.insert(tid);
        }
    }

    pub fn thread_ended(&mut self, tid: Pid) {
        if let Some(plans) = &self.copy_plans {
            plans.forget_thread(tid);
        }
        if let Some(copies) = self.signalled.remove(&tid).and_then(|track| self.threads.get_mut(&track)) {
            copies.stop_signalling();
        }
    }

    /// Learns from a sample of perf's, or of the agent's timer.
    pub fn review(
        &mut self,
        Unwound { sample, trace, extent, .. }: &Unwound,
        process: &Process,
        notes: &mut Notes,
    ) -> Need {
        let is_living =
            process.threads.get(&sample.tid).is_some_and(|it| it.track.id == sample.track.id && it.ended_at.is_none());
        if !is_living || !self.has_perf_events {
            return Need::Nothing;
        }
        let copies = self.threads.entry(sample.track.id).or_default();
        let bpf = self
            .copy_plans
            .as_ref()
            .filter(|_| copies.stack_moves <= MAX_STACK_MOVES && !self.doubled.contains(&sample.tid))
            .filter(|_| !process.snapshot.properties.switches_stacks);
        if let Some(ends) = bpf
            && let Some(end) = copies.new_stack_end(process.pid(), *extent, &mut self.reading_mappings)
        {
            copies.stack_moves += u8::from(copies.stack_end != Some(end));
            copies.stack_end = Some(end).filter(|_| copies.stack_moves <= MAX_STACK_MOVES);
            if let Extent::Switched { to, .. } = *extent {
                copies.alternate = to;
            }
            ends.set_stack_end(sample.tid, copies.stack_end, copies.alternate);
        }

        // A carrier of virtual threads will need it all the time, and so will an interpreter's thread.
        let needs_chain = self.copy_plans.is_none()
            && process.snapshot.chain_source == ChainSource::Interrupt
            && (trace.failure == Some(Failure::NoChain) || !sample.stack.chain.is_empty());
        let needs_heap = needs_chain || trace.failure == Some(Failure::FrozenFrames);
        let is_needy = needs_heap || trace.failure == Some(Failure::Cut) && bpf.is_none();
        copies.needy = copies.needy << 1 | u64::from(is_needy && trace.kernel.is_empty());
        let is_habit = copies.needy.count_ones() >= NEEDY_SAMPLES || needs_heap;
        let may_signal = (process.snapshot.properties.accepts_agent || needs_chain)
            && copies.signalling.is_none()
            && sample.time >= copies.deaf_until;
        if !is_needy || !is_habit || !may_signal {
            return Need::Nothing;
        }
        let Some(agent) = &process.agent else { return Need::Agent };
        if let Some(signal) = agent.channel.signal() {
            self.start_signalling(sample, signal, agent.channel.is_guest(), notes);
        }
        Need::Nothing
    }

    fn start_signalling(&mut self, sample: &Sample, signal: i32, is_guest: bool, notes: &mut Notes) {
        if self.threads.values().filter(|copies| copies.signalling.is_some()).count() >= MAX_SIGNALLED {
            return;
        }
        match Event::signalling(sample.tid, self.period, signal, is_guest) {
            Ok(_timer) => {
                let copies = self.threads.entry(sample.track.id).or_default();
                copies.signalling = Some(Signalling { _timer, has_answered: false, needless: 0 });
                copies.signalled_since = Some(clock::monotonic());
                self.signalled.insert(sample.tid, sample.track.id);
                let message = "threads with deep stacks, virtual threads or Python frames were sampled by the agent's signal handler";
                notes.info("agent-copies", message);
            }
            Err(error) => tracing::debug!(sample.tid, "cannot open a timer for the agent's signal: {error}"),
        }
    }

    pub fn forget_ended(&mut self, processes: &ProcessTable) {
        if self.cleanup.due().is_some() {
            let tracks: FxHashSet<Id> = processes.tracks().collect();
            self.threads.retain(|track, _| tracks.contains(track));
            self.tick_weights.retain(|pid| processes.get(pid).is_some());
        }
    }

    pub fn stop(&mut self) {
        self.threads.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_from_before_the_timer_do_not_make_a_thread_deaf() {
        let mut copies = ThreadCopies { signalled_since: Some(SECOND), ..ThreadCopies::default() };
        let is_given_up = |time: &u64| {
            copies.leaves_sampling_to_agent(*time, MILLISECOND, LEAST_PATIENCE);
            copies.signalled_since.is_none()
        };
        let given_up_at = (0..5000).map(|number| number * MILLISECOND).find(is_given_up);
        assert_eq!(given_up_at, Some(SECOND + LEAST_PATIENCE));
        assert_eq!(copies.deaf_until, SECOND + LEAST_PATIENCE + ASK_AGAIN_AFTER);
    }

    #[test]
    fn a_silent_agent_gets_the_same_time_at_any_rate_and_that_is_what_is_missed() {
        for weight in [MILLISECOND / 10, MILLISECOND] {
            let mut copies = ThreadCopies { timed_since: Some(0), ..ThreadCopies::default() };
            let left = (0..5000).filter(|_| copies.leaves_sampling_to_agent(1, weight, LEAST_PATIENCE)).count() as u64;
            let missed = copies.missed.unwrap();
            assert_eq!((missed.samples, missed.weight), (left, LEAST_PATIENCE + weight));
        }
    }
}
