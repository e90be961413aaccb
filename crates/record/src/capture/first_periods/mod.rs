//! Samples the first periods of quiet threads.
//!
//! A thread's inherited timer starts a whole period away on each CPU. So a pool of threads that each run less than that
//! is never seen, whatever it does in all. Where that could hide a noticeable share of the CPU time, each quiet thread
//! gets timers of its own, which stand in for the inherited one at first. They are no default for all threads, since
//! they make the kernel's switch between two threads dearer.

mod holder;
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
use holder::{Holder, Opened, Request, Settings};
use weights::{Stretch, Timer};

/// With fewer threads, or fewer threads times CPUs, too few samples are at stake to change a share.
const FEWEST_THREADS: u64 = 8;
const FEWEST_TIMERS: u64 = 64;
const NOTICEABLE_SHARE: f64 = 0.02;
/// Threads that end sooner are the fast timer's business.
const SHORT_LIFE: u64 = 50 * MILLISECOND;
const YOUNGEST: u64 = 2 * MILLISECOND;
/// Each takes more than a kilobyte of the kernel's memory.
const MOST_TIMERS: usize = 400_000;

struct Thread {
    started_at: u64,
    is_sampled: bool,
    /// Its index in `holders`, and its events.
    holder: Option<usize>,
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
    settings: Settings,
    /// How many descriptors a table has to spare.
    room: usize,
    /// With how many more threads each can take.
    holders: Vec<(Holder, usize)>,
    may_add_holder: bool,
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
        let (sender, opened) = channel();
        Self {
            period,
            settings: Settings { outputs, stretch: Stretch::of(period), sees_kernel, opened: sender },
            room,
            holders: Vec::new(),
            may_add_holder: true,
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
        let thread =
            Thread { started_at, is_sampled: false, holder: None, events: Vec::new(), standing_in: Vec::new() };
        self.threads.insert(tid, thread);
        self.waiting.push_back(tid);
    }

    fn remove_thread(&mut self, tid: Pid, time: u64) {
        let Some(thread) = self.threads.remove(&tid) else { return };
        self.ended_after_long_life += u64::from(time > thread.started_at + SHORT_LIFE);
        for event in thread.events {
            self.timers.remove(&event);
        }
        if let Some((holder, room)) = thread.holder.map(|index| &mut self.holders[index]) {
            holder.ask(Request::Close(tid));
            *room += 1;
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
                (false, *inherited > self.settings.stretch.latest_handover() + 2 * self.period)
            }
            (_, None) => (false, false),
            (_, Some(_)) => {
                let Some(timer) = self.timers.get_mut(&sample.event) else { return false };
                sample.period = self.settings.stretch.weigh(timer, sample.period, self.settings.sees_kernel);
                (sample.period > 0, timer.has_handed_over())
            }
        };
        if let Some(index) = stand_in.filter(|_| has_handed_over) {
            thread.standing_in.swap_remove(index);
        }
        counts
    }

    fn holder_with_room(&mut self) -> Option<usize> {
        let timers_per_thread = 2 * self.settings.outputs.len();
        if self.holders.iter().all(|(_, room)| *room == 0) && self.may_add_holder {
            let (holder, has_own_table) = Holder::start(self.settings.clone()).ok()?;
            let room = if has_own_table { self.room } else { self.room / 4 }.min(MOST_TIMERS);
            self.holders.push((holder, room / timers_per_thread));
            self.may_add_holder =
                has_own_table && (self.holders.len() + 1) * room <= MOST_TIMERS && room >= timers_per_thread;
        }
        self.holders.iter().position(|(_, room)| *room > 0)
    }

    /// On average a thread loses half a period on each CPU.
    fn may_hide_time(&self) -> bool {
        let threads = self.threads.len() as u64 + self.ended_after_long_life;
        let timers = threads * self.settings.outputs.len() as u64;
        let at_stake = timers as f64 * self.period as f64 / 2.0;
        threads >= FEWEST_THREADS && timers >= FEWEST_TIMERS && at_stake > self.sampled_time as f64 * NOTICEABLE_SHARE
    }

    /// Returns how many threads had to do without.
    fn open_timers(&mut self, now: u64) -> i64 {
        let mut refused = 0;
        while let Some(tid) = self.waiting.pop_front() {
            let Some(thread) = self.threads.get(&tid).filter(|it| !it.is_sampled && it.holder.is_none()) else {
                continue;
            };
            if thread.started_at + YOUNGEST > now {
                self.waiting.push_front(tid);
                break;
            }
            let Some(index) = self.holder_with_room() else {
                refused += 1;
                continue;
            };
            self.holders[index].0.ask(Request::Open(tid));
            self.holders[index].1 -= 1;
            self.threads.entry(tid).and_modify(|thread| thread.holder = Some(index));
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
                           sampled; raise `ulimit -n`, or keep the program to fewer CPUs";
            inputs.push((until, Input::Note(Diagnostic { count, ..Diagnostic::warning("quiet-threads", message) })));
        }
    }

    pub fn has_timers(&self) -> bool {
        !self.holders.is_empty()
    }

    pub fn stop(&mut self) {
        self.may_add_holder = false;
        for thread in self.threads.values_mut() {
            thread.holder = None;
        }
        self.holders.clear();
    }
}
