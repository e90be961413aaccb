//! Samples the first periods of quiet threads.
//!
//! A thread's inherited timer starts a whole period away on each CPU. So a pool of threads that each run less than that
//! is never seen, whatever it does in all. Where that could hide a noticeable share of the CPU time, each quiet thread
//! gets timers of its own, which stand in for the inherited one at first. They are no default for all threads, since
//! they make the kernel's switch between two threads dearer.

mod holder;
mod places;
mod weights;

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, channel};

use ascribe_linux::Pid;
use ascribe_linux::perf::{Record, Sample};
use ascribe_model::Diagnostic;
use rustc_hash::FxHashMap;

use super::batch::{Input, Measure};
use super::events::Output;
use crate::time::MILLISECOND;
use holder::{Opened, Settings};
use places::{Place, Places};
use weights::{Stretch, Timer};

/// With fewer threads, or fewer threads times CPUs, too few samples are at stake to change a share.
const FEWEST_THREADS: u64 = 8;
const FEWEST_TIMERS: u64 = 64;
const NOTICEABLE_SHARE: f64 = 0.02;
/// Threads that end sooner are the fast timer's business.
const SHORT_LIFE: u64 = 50 * MILLISECOND;
const YOUNGEST: u64 = 2 * MILLISECOND;

struct Thread {
    started_at: u64,
    is_sampled: bool,
    place: Option<Place>,
    events: Vec<u64>,
    /// The CPUs on which its own timers are in charge.
    standing_in: Vec<StandIn>,
}

struct StandIn {
    cpu: u32,
    since: u64,
    /// The inherited timer's time since. It ends the stand-in if the last sample of that has been lost.
    inherited: u64,
}

pub struct FirstPeriods {
    period: u64,
    stretch: Stretch,
    sees_kernel: bool,
    cpus: u64,
    pub places: Places,
    opened: Receiver<Opened>,
    timers: FxHashMap<u64, Timer>,
    threads: FxHashMap<Pid, Thread>,
    /// Those that have not been looked at, the oldest first.
    waiting: VecDeque<Pid>,
    ended_after_long_life: u64,
    sampled_time: u64,
}

impl FirstPeriods {
    pub fn new(period: u64, sees_kernel: bool, outputs: Vec<Output>, room: usize) -> Self {
        let ((sender, opened), stretch) = (channel(), Stretch::of(period));
        Self {
            period,
            stretch,
            sees_kernel,
            cpus: outputs.len() as u64,
            places: Places::new(Settings { outputs, stretch, sees_kernel, opened: sender }, room),
            opened,
            timers: FxHashMap::default(),
            threads: FxHashMap::default(),
            waiting: VecDeque::new(),
            ended_after_long_life: 0,
            sampled_time: 0,
        }
    }

    pub fn add_thread(&mut self, tid: Pid, started_at: u64) {
        self.remove_thread(tid, started_at);
        let thread = Thread { started_at, is_sampled: false, place: None, events: Vec::new(), standing_in: Vec::new() };
        self.threads.insert(tid, thread);
        self.waiting.push_back(tid);
    }

    fn remove_thread(&mut self, tid: Pid, time: u64) {
        let Some(thread) = self.threads.remove(&tid) else { return };
        self.ended_after_long_life += u64::from(time > thread.started_at + SHORT_LIFE);
        for event in thread.events {
            self.timers.remove(&event);
        }
        if let Some(place) = thread.place {
            self.places.close(tid, place);
        }
        if self.waiting.len() > 2 * self.threads.len() + 100 {
            self.waiting.retain(|tid| self.threads.contains_key(tid));
        }
    }

    fn learn_of_timers(&mut self) {
        for Opened { tid, cpu, time, timers } in self.opened.try_iter() {
            let Some(thread) = self.threads.get_mut(&tid) else { continue };
            thread.events.extend(timers.map(|(event, _)| event));
            thread.standing_in.push(StandIn { cpu, since: time, inherited: 0 });
            self.timers.extend(timers);
        }
    }

    /// Returns whether the sample counts.
    fn review(&mut self, time: u64, measure: Measure, sample: &mut Sample) -> bool {
        let Some(thread) = self.threads.get_mut(&sample.tid) else { return measure == Measure::CpuTime };
        thread.is_sampled = true;
        let stand_in = thread.standing_in.iter().position(|it| it.cpu == sample.cpu && it.since <= time);
        let (counts, has_handed_over) = match (measure, stand_in) {
            (Measure::CpuTime, None) => (true, false),
            (Measure::CpuTime, Some(index)) => {
                let inherited = &mut thread.standing_in[index].inherited;
                *inherited += if sample.period == self.period { self.period } else { 0 };
                (false, *inherited > self.stretch.latest_handover() + 2 * self.period)
            }
            (_, None) => (false, false),
            (_, Some(_)) => {
                let Some(timer) = self.timers.get_mut(&sample.event) else { return false };
                sample.period = self.stretch.weigh(timer, sample.period, self.sees_kernel);
                (sample.period > 0, timer.has_handed_over())
            }
        };
        if let Some(index) = stand_in.filter(|_| has_handed_over) {
            thread.standing_in.swap_remove(index);
        }
        counts
    }

    /// On average a thread loses half a period on each CPU.
    fn may_hide_time(&self) -> bool {
        let threads = self.threads.len() as u64 + self.ended_after_long_life;
        let timers = threads * self.cpus;
        let at_stake = timers as f64 * self.period as f64 / 2.0;
        threads >= FEWEST_THREADS && timers >= FEWEST_TIMERS && at_stake > self.sampled_time as f64 * NOTICEABLE_SHARE
    }

    /// Returns how many threads had to do without.
    fn open_timers(&mut self, now: u64) -> i64 {
        let mut refused = 0;
        while let Some(tid) = self.waiting.pop_front() {
            let Some(thread) = self.threads.get_mut(&tid).filter(|it| !it.is_sampled && it.place.is_none()) else {
                continue;
            };
            if thread.started_at + YOUNGEST > now {
                self.waiting.push_front(tid);
                break;
            }
            thread.place = self.places.open(tid);
            refused += i64::from(thread.place.is_none());
        }
        refused
    }

    /// Weighs the samples of the threads' own timers, and drops those that they stand in for. `inputs` are in order.
    pub fn observe(&mut self, inputs: &mut Vec<(u64, Input)>, until: u64, is_sampling: bool) {
        self.learn_of_timers();
        inputs.retain_mut(|(time, input)| {
            match input {
                Input::Sample(measure @ (Measure::CpuTime | Measure::FirstPeriods), sample) => {
                    let counts = self.review(*time, *measure, sample);
                    let is_fast_timer = *measure == Measure::CpuTime && sample.period != self.period;
                    self.sampled_time += if counts && !is_fast_timer { sample.period } else { 0 };
                    return counts;
                }
                Input::Change(Record::Forked { tid, .. }) => self.add_thread(*tid, *time),
                Input::Change(Record::Exited { tid, .. }) => self.remove_thread(*tid, *time),
                _ => {}
            }
            true
        });
        let count = if is_sampling && self.may_hide_time() { self.open_timers(until) } else { 0 };
        if count > 0 {
            let message = "there was no room for the timers of some threads, whose first interval on each CPU is not \
                           sampled; raise `ulimit -n` and `ulimit -l`, or keep the program to fewer CPUs";
            inputs.push((until, Input::Note(Diagnostic { count, ..Diagnostic::warning("quiet-threads", message) })));
        }
    }

    /// What so many samples that a ring of the timers' own has lost stand for, roughly.
    pub fn loss(&self, count: u64) -> Input {
        Input::Lost { thread: None, count, measure: Measure::CpuTime, weight: count * self.stretch.length() }
    }
}
