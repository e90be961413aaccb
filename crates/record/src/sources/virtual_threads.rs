//! The waits of virtual threads, and their spans.
//!
//! A virtual thread inside a span borrows a track, which no other uses meanwhile. Its spans and its waits lie there, and
//! `mounted` events say on which carrier it ran between them. All other waits of a process share one track.

use std::collections::VecDeque;
use std::sync::Arc;

use ascribe_attach::VirtualChange;
use ascribe_model::{Id, IdHasher, Metric, Track, Unit, metric};
use rustc_hash::FxHashMap;

use super::source::Source;
use super::traces::SharedTraces;
use super::wall;
use crate::options::{Options, SourceKind};
use crate::process::{Cause, Event, ProcessKey, ProcessSnapshot, ProcessTable};
use crate::sink::{Code, Detail, Entry, Sink};
use crate::time::{MILLISECOND, SECOND, Timer};
use crate::unwind::{Trace, Unwound};

const TRACK_NAME: &str = "virtual threads";
const SHARED_TRACK: i64 = -1;
/// For the spans of threads that the agent does not follow.
const UNFOLLOWED_TRACK: i64 = -2;
const FLUSH_EVERY: u64 = 250 * MILLISECOND;
/// A borrowed track's wait goes into the profile in pieces, each as long as all before it, up to this.
const LONGEST_PIECE: u64 = 4 * SECOND;

/// A stack's number, and whether the thread waits for a monitor.
type Place = (usize, bool);

struct Wait {
    trace: Arc<Trace>,
    place: Place,
    weight: u64,
    began: u64,
    /// The start of what has not been counted.
    since: u64,
}

struct Borrowed {
    track: Arc<Track>,
    /// The carrier's id, and since when.
    mounted: Option<(i64, u64)>,
}

struct Threads {
    of_process: Arc<Track>,
    waits: FxHashMap<u64, Wait>,
    borrowed: FxHashMap<u64, Borrowed>,
    /// With when each was given back.
    spare: VecDeque<(u64, Arc<Track>)>,
    track_count: i64,
    /// The shared track's time since `flushed_at`.
    shared: FxHashMap<Place, (Arc<Trace>, u64, u64)>,
    flushed_at: u64,
}

fn parked(entry: Entry, (_, on_monitor): Place) -> Entry {
    entry.with(Detail::Parked { on_monitor })
}

impl Threads {
    fn new(process: &ProcessSnapshot, time: u64) -> Self {
        let (waits, borrowed, spare, shared) = Default::default();
        Self { of_process: process.track.clone(), waits, borrowed, spare, track_count: 0, shared, flushed_at: time }
    }

    fn track(&self, number: i64) -> Arc<Track> {
        let id = IdHasher::new(TRACK_NAME).number(self.of_process.id.0).number(number).finish();
        Arc::new(Track { id, tid: 0, name: TRACK_NAME.into(), ..Track::clone(&self.of_process) })
    }

    fn count(&mut self, key: u64, wait: &mut Wait, until: u64, metric: Id, sink: &mut Sink) {
        let (since, until) = (wait.since, until.max(wait.since));
        let (time, samples) = ((until - since).saturating_mul(wait.weight), u64::from(since == wait.began));
        wait.since = until;
        if let Some(Borrowed { track, .. }) = self.borrowed.get(&(key & !1)) {
            let entry = Entry::counted(since, until, metric, time, Code::JavaStack(wait.trace.clone()));
            sink.emit(track, parked(Entry { samples, ..entry }, wait.place));
        } else {
            let (_, sum, count) = self.shared.entry(wait.place).or_insert_with(|| (wait.trace.clone(), 0, 0));
            *sum = sum.saturating_add(time);
            *count += samples;
        }
    }

    fn flush(&mut self, now: u64, is_last: bool, metric: Id, sink: &mut Sink) {
        let mut waits = std::mem::take(&mut self.waits);
        for (&key, wait) in &mut waits {
            let is_due = now >= wait.since + (wait.since - wait.began).clamp(FLUSH_EVERY, LONGEST_PIECE);
            if is_due || is_last || !self.borrowed.contains_key(&(key & !1)) {
                self.count(key, wait, now, metric, sink);
            }
        }
        self.waits = waits;
        let (track, since) = (self.track(SHARED_TRACK), std::mem::replace(&mut self.flushed_at, now));
        for (place, (trace, time, samples)) in self.shared.drain() {
            let entry = Entry::counted(since, now, metric, time, Code::JavaStack(trace));
            sink.emit(&track, parked(Entry { samples, ..entry }, place));
        }
    }

    fn borrow(&mut self, key: u64, carrier: i64, time: u64) {
        let track = match self.spare.front() {
            Some(&(since, _)) if since <= time => self.spare.pop_front().map(|(_, track)| track),
            _ => None,
        };
        let track = track.unwrap_or_else(|| {
            self.track_count += 1;
            self.track(self.track_count)
        });
        self.borrowed.insert(key, Borrowed { track, mounted: Some((carrier, time)) });
    }

    fn remount(&mut self, key: u64, carrier: Option<i64>, time: u64, metric: Id, sink: &mut Sink) {
        let Some(Borrowed { track, mounted }) = self.borrowed.get_mut(&key) else { return };
        if let Some((carrier, since)) = std::mem::replace(mounted, carrier.map(|carrier| (carrier, time))) {
            let entry = Entry::counted(since, time, metric, time.saturating_sub(since), Code::Nothing);
            sink.emit(track, entry.with(Detail::Carrier(carrier)));
        }
    }
}

pub struct VirtualThreads {
    /// None without `-e wall`.
    wall: Option<Id>,
    span: Id,
    mounted: Metric,
    is_mounted_declared: bool,
    processes: FxHashMap<ProcessKey, Threads>,
    traces: SharedTraces,
    flushing: Timer,
}

impl VirtualThreads {
    pub fn new(options: &Options) -> Self {
        Self {
            wall: options.has(&SourceKind::Wall).then(|| wall::metric().id),
            span: Metric::new(metric::SPAN, Unit::Nanoseconds).id,
            mounted: Metric::new(metric::MOUNTED, Unit::Nanoseconds),
            is_mounted_declared: false,
            processes: FxHashMap::default(),
            traces: SharedTraces::default(),
            flushing: Timer::new(FLUSH_EVERY),
        }
    }

    fn threads(&mut self, process: &ProcessSnapshot, time: u64) -> &mut Threads {
        self.processes.entry(process.key).or_insert_with(|| Threads::new(process, time))
    }
}

impl Source for VirtualThreads {
    fn on_sample(&mut self, Unwound { sample, trace, .. }: &Unwound, process: &ProcessSnapshot, _: &mut Sink) {
        let Cause::Parked { key, weight } = sample.cause else { return };
        let (trace, number) = self.traces.share(trace);
        let wait = Wait { trace, place: (number, key & 1 == 1), weight, began: sample.time, since: sample.time };
        self.threads(process, sample.time).waits.insert(key, wait);
    }

    fn on_event(&mut self, time: u64, carrier: &Arc<Track>, event: &Event, process: &ProcessSnapshot, sink: &mut Sink) {
        let (wall, span, mounted) = (self.wall, self.span, self.mounted.id);
        match *event {
            Event::Virtual { change, key } => {
                if change == VirtualChange::Entered && !std::mem::replace(&mut self.is_mounted_declared, true) {
                    sink.metrics.push(self.mounted.clone());
                }
                let threads = self.threads(process, time);
                match change {
                    VirtualChange::Resumed => {
                        if let Some((mut wait, wall)) = threads.waits.remove(&key).zip(wall) {
                            threads.count(key, &mut wait, time, wall, sink);
                        }
                    }
                    VirtualChange::Entered => threads.borrow(key, carrier.tid, time),
                    VirtualChange::Mounted => threads.remount(key, Some(carrier.tid), time, mounted, sink),
                    VirtualChange::Unmounted => threads.remount(key, None, time, mounted, sink),
                    VirtualChange::Left => {
                        threads.remount(key, None, time, mounted, sink);
                        threads.spare.extend(threads.borrowed.remove(&key).map(|borrowed| (time, borrowed.track)));
                    }
                }
            }
            Event::Span { ref name, duration, virtual_thread: Some(key) } => {
                let threads = self.threads(process, time);
                let track =
                    threads.borrowed.get(&key).map_or_else(|| threads.track(UNFOLLOWED_TRACK), |it| it.track.clone());
                let entry = Entry::counted(time, time.saturating_add(duration), span, duration, Code::Nothing);
                sink.emit(&track, entry.with(Detail::Span(name.clone())));
            }
            // The end of any wait may be among the lost, and then it would go on for ever.
            Event::AgentRecordsLost | Event::Ended => {
                if let Some((threads, wall)) = self.processes.get_mut(&process.key).zip(wall) {
                    threads.flush(time.max(threads.flushed_at), true, wall, sink);
                    threads.waits.clear();
                }
            }
            _ => {}
        }
    }

    fn poll(&mut self, processes: &ProcessTable, sink: &mut Sink) {
        if self.processes.is_empty() || self.flushing.due().is_none() {
            return;
        }
        self.processes.retain(|&key, _| processes.by_key(key).is_some());
        for (threads, wall) in self.processes.values_mut().zip(self.wall.into_iter().cycle()) {
            threads.flush(processes.until.max(threads.flushed_at), false, wall, sink);
        }
        self.traces.forget_unused();
    }
}
