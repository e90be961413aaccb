//! One thread's account of its elapsed time.

use std::ops::Range;
use std::sync::Arc;

use ascribe_linux::clock;
use ascribe_linux::proc::{Schedule, ThreadFiles};
use ascribe_model::{Id, Track, marker, state};

use super::blocked::blocked_stack;
use crate::process::{Outage, ProcessTable, Thread};
use crate::sink::{Code, Detail, Entry, Sink};
use crate::time::{MILLISECOND, SECOND};
use crate::unwind::{StackWalker, Trace};

const SLOWEST_POLL: u64 = 500 * MILLISECOND;
/// A wait goes into the profile in pieces, so that a recording that is cut off has nearly all of it.
const LONGEST_PIECE: u64 = 500 * MILLISECOND;
/// A running thread's account lags by up to a tick, or by its wait for a CPU.
const LAG: u64 = 100 * MILLISECOND;
const LARGEST_CORRECTION: f64 = 4.0;
/// A thread's waits may get this much more than it has been blocked for so far.
const LARGEST_ADVANCE: i64 = 30 * MILLISECOND as i64;
/// Samples of a running thread lie this much further apart than their period.
const JITTER: u64 = MILLISECOND / 10;

/// What the polls of all threads share.
pub struct Polling {
    pub metric: Id,
    pub walker: StackWalker,
    /// The recorder may also be stopped between two threads' polls.
    pub outage: Outage,
    pub has_spans: bool,
}

/// A stretch of blocked time under one stack.
struct Wait {
    trace: Arc<Trace>,
    detail: Detail,
    /// The first and the last poll that found it since its last event.
    seen: Range<u64>,
    length: u64,
}

/// A sample, or a poll that found the thread blocked. The thread may have waited for a CPU right after.
struct Sighting {
    time: u64,
    trace: Arc<Trace>,
    /// How much of the time until the next is accounted for.
    explained: u64,
}

pub struct WatchedThread {
    pub files: ThreadFiles,
    pub track: Arc<Track>,
    /// The schedule at `polled_at`.
    schedule: Schedule,
    polled_at: u64,
    /// When it was last seen to have run.
    ran_at: u64,
    /// Blocked time that no stack has got yet. It is too high while the thread's account lags.
    owed: i64,
    /// Where it was blocked at `polled_at`.
    wait: Option<Wait>,
    /// Those since the last poll, and the one before them.
    sightings: Vec<Sighting>,
    /// The weight of its samples since `polled_at`.
    sampled: u64,
}

impl WatchedThread {
    /// A thread that has started `since` the first poll has had an empty account then.
    pub fn new(files: ThreadFiles, thread: &Thread, since: u64) -> Self {
        let (schedule, polled_at) = if thread.started_at > since {
            (Schedule::default(), thread.started_at)
        } else {
            (files.schedule().unwrap_or_default(), clock::monotonic())
        };
        let track = thread.track.clone();
        Self {
            files,
            track,
            schedule,
            polled_at,
            ran_at: polled_at,
            owed: 0,
            wait: None,
            sightings: Vec::new(),
            sampled: 0,
        }
    }

    pub fn due_at(&self, is_one_of_many: bool) -> u64 {
        self.polled_at + if is_one_of_many { ((self.polled_at - self.ran_at) / 4).min(SLOWEST_POLL) } else { 0 }
    }

    pub fn note_sample(&mut self, time: u64, trace: &Arc<Trace>, weight: u64) {
        self.ran_at = self.polled_at;
        if time > self.polled_at {
            self.sampled += weight;
        }
        self.sight(time, trace, weight);
    }

    /// Credits the current wait with `sampled` time, corrected by what is owed.
    fn pay(&mut self, sampled: u64) {
        if let Some(wait) = &mut self.wait {
            let correction = (self.owed as f64 - sampled as f64) / LAG as f64;
            let corrected = (sampled as f64 * (1.0 + correction).clamp(0.0, LARGEST_CORRECTION)) as i64;
            let paid = corrected.min(self.owed + LARGEST_ADVANCE).max(0);
            wait.length += paid as u64;
            self.owed -= paid;
        }
    }

    pub fn flush(&mut self, metric: Id, sink: &mut Sink) {
        let Some(wait) = self.wait.as_mut().filter(|wait| wait.length > 0) else { return };
        let entry = Entry::sample(wait.seen.start, metric, wait.length, Code::Stack(wait.trace.clone()));
        let duration = Some(wait.seen.end - wait.seen.start);
        sink.emit(&self.track, Entry { duration, ..entry }.with(wait.detail.clone()));
        wait.seen.start = wait.seen.end;
        wait.length = 0;
    }

    fn lose(&self, metric: Id, during: Range<u64>, time: u64, detail: Detail, sink: &mut Sink) {
        if time > 0 {
            sink.emit(&self.track, Entry::lost(&during, metric, time, 0).with(detail));
        }
    }

    fn sight(&mut self, time: u64, trace: &Arc<Trace>, explained: u64) {
        // A poll is ahead of the samples.
        let position = self.sightings.partition_point(|sighting| sighting.time <= time);
        self.sightings.insert(position, Sighting { time, trace: trace.clone(), explained });
    }

    /// Shares the time that the thread has waited for a CPU among the sightings, by the gaps that follow them.
    fn emit_runnable(&mut self, now: u64, mut time: u64, polling: &Polling, sink: &mut Sink) {
        let runnable = Detail::State(state::RUNNABLE);
        let ends = self.sightings.iter().skip(1).map(|next| next.time).chain([now]);
        let gap = |(sighting, end): (&Sighting, u64)| end.saturating_sub(sighting.time + sighting.explained);
        let mut gaps: Vec<u64> =
            self.sightings.iter().zip(ends).map(gap).map(|it| if it < JITTER { 0 } else { it }).collect();
        let Some(last) = gaps.last_mut() else {
            let entry = Entry::counted(self.polled_at, now, polling.metric, time, Code::Marker(marker::RUNNABLE));
            return sink.emit(&self.track, entry.with(runnable));
        };
        *last += 1;
        let mut all_gaps: u64 = gaps.iter().sum();
        for (sighting, gap) in self.sightings.iter_mut().zip(gaps).filter(|(_, gap)| *gap > 0) {
            let share = (u128::from(time) * u128::from(gap) / u128::from(all_gaps)) as u64;
            time -= share;
            all_gaps -= gap;
            sighting.explained += share;
            if share > 0 {
                let end = if polling.has_spans { sighting.time } else { now.min(sighting.time + share) };
                let entry =
                    Entry::counted(sighting.time, end, polling.metric, share, Code::Stack(sighting.trace.clone()));
                sink.emit(&self.track, entry.with(runnable.clone()));
            }
        }
    }

    /// The thread is still in the wait that the last poll found.
    fn extend_wait(&mut self, now: u64, elapsed: u64, metric: Id, sink: &mut Sink) {
        self.pay(elapsed);
        let Some(wait) = &mut self.wait else { return };
        wait.seen.end = now;
        self.sightings = vec![Sighting { time: now, trace: wait.trace.clone(), explained: 0 }];
        if wait.length >= (now - self.ran_at).clamp(LONGEST_PIECE, 10 * LONGEST_PIECE) / 2 {
            self.flush(metric, sink);
        }
    }

    pub fn poll(&mut self, processes: &ProcessTable, polling: &mut Polling, sink: &mut Sink) {
        let Some(schedule) = self.files.schedule() else { return };
        let (now, metric) = (clock::monotonic(), polling.metric);
        let elapsed = now - self.polled_at;
        let runnable = schedule.runnable.saturating_sub(self.schedule.runnable);
        self.owed += elapsed as i64 - (schedule.running.saturating_sub(self.schedule.running) + runnable) as i64;
        polling.outage.note_awake(now);
        let was_unseen = polling.outage.happened_after(self.polled_at);
        if was_unseen {
            self.lose(metric, self.polled_at..now, runnable, Detail::State(state::RUNNABLE), sink);
        } else if runnable > 0 {
            self.emit_runnable(now, runnable, polling, sink);
        }
        self.sightings.drain(..self.sightings.len().saturating_sub(1));
        let has_run = self.schedule != schedule;
        self.schedule = schedule;
        self.polled_at = now;
        self.sampled = 0;
        // A thread that has been woken looks unchanged until it gets a CPU.
        let may_be_woken = now - self.ran_at < SECOND;
        if !has_run && self.wait.is_some() && (!may_be_woken || self.files.blocked().is_some()) {
            return self.extend_wait(now, elapsed, metric, sink);
        }

        self.ran_at = now;
        let next = blocked_stack(self.files, schedule, processes, &mut polling.walker);
        // Two stacks far apart say nothing of the waits between them.
        let half = if was_unseen { 0 } else { elapsed / 2 };
        self.pay(half);
        self.flush(metric, sink);
        self.wait = None;
        if let Some((trace, detail)) = next {
            let trace = Arc::new(trace);
            sink.early_traces.push(trace.clone());
            self.sight(now, &trace, 0);
            self.wait = Some(Wait { trace, detail, seen: now..now, length: 0 });
        }
        self.pay(half);
        let owed = self.owed.max(0) as u64;
        let (unseen, since) = if was_unseen {
            (owed, now - elapsed)
        } else if self.wait.is_none() && has_run && owed > 2 * LAG {
            (owed - LAG, now.saturating_sub(owed))
        } else {
            return;
        };
        self.lose(metric, since..now, unseen, Detail::State(state::WAITING), sink);
        self.owed -= unseen as i64;
    }

    /// Accounts for the time from the last poll to the thread's end. `unassigned` is CPU time that may have been its.
    pub fn close(mut self, ended_at: u64, unassigned: &mut u64, polling: &Polling, sink: &mut Sink) {
        let rest = ended_at.saturating_sub(self.polled_at);
        if polling.outage.happened_after(self.polled_at) {
            let unseen = rest.saturating_sub(self.sampled);
            let running = unseen.min(*unassigned);
            *unassigned -= running;
            self.lose(polling.metric, self.polled_at..ended_at, unseen - running, Detail::None, sink);
        } else {
            self.owed += (rest / 2) as i64;
            self.pay(rest / 2);
        }
        self.flush(polling.metric, sink);
    }
}
