//! `-e wall`: every thread's elapsed time, on and off the CPU, without a signal to any thread that sleeps.
//!
//! Time on the CPU comes from the CPU samples, and time waiting for one from the scheduler's account. A poll that finds
//! a thread blocked stands for the time halfway to the polls on either side, which is unbiased for waits of any length.
//! But on a busy machine the recorder tends to get its turn just when threads block. So the weights are corrected
//! towards the exact blocked time: what has elapsed and was neither running nor runnable.
//!
//! A stack holds only for the moments at which it was seen. So an event lies no further than those, whatever its
//! weight, or a span would be charged for code that ran beside it. Time without any such moment is `[lost]`.

mod blocked;
mod thread;

use std::sync::Arc;

use ascribe_linux::proc::ThreadFiles;
use ascribe_linux::{Pid, clock};
use ascribe_model::{Metric, Track, Unit, metric, state};
use rustc_hash::{FxHashMap, FxHashSet};
use thread::{Polling, WatchedThread};

use super::cpu;
use super::source::Source;
use crate::options::{Options, SourceKind};
use crate::process::{Event, Outage, ProcessSnapshot, ProcessTable};
use crate::sink::{Detail, Sink};
use crate::time::{MILLISECOND, Timer};
use crate::unwind::{StackWalker, Unwound, WalkerSetup};

/// With more threads than this, one that has not run for a while is polled less often.
const MANY_THREADS: usize = 64;
const MANY_AT_A_LOW_RATE: usize = 16;
/// One poll may keep the decoder from its samples for this long. The threads that it misses go first next time.
const LONGEST_POLL: u64 = 4 * MILLISECOND;

pub struct Wall {
    metric: Metric,
    timer: Timer,
    many_threads: usize,
    polling: Polling,
    threads: FxHashMap<(Pid, Pid), WatchedThread>,
    /// Threads that start after this have empty accounts then.
    watching_since: Option<u64>,
    /// Threads that have ended, and whose time is all accounted for.
    closed: FxHashSet<(Pid, Pid)>,
    /// CPU time of an outage that is in the profile, and in no thread's account.
    unassigned: u64,
}

pub fn metric() -> Metric {
    Metric::new(metric::WALL, Unit::Nanoseconds)
}

impl Wall {
    pub fn new(options: &Options, walker: WalkerSetup) -> Self {
        let polling = Polling {
            metric: metric().id,
            walker: StackWalker::new(walker),
            outage: Outage::new(options),
            has_spans: !options.spans.is_empty() || options.has(&SourceKind::Accel),
        };
        Self {
            metric: metric(),
            // Batches come at uneven distances, from half their mean on.
            timer: Timer::new(options.period() / 2),
            many_threads: if options.is_low_rate() { MANY_AT_A_LOW_RATE } else { MANY_THREADS },
            polling,
            threads: FxHashMap::default(),
            watching_since: None,
            closed: FxHashSet::default(),
            unassigned: 0,
        }
    }

    fn follow_threads(&mut self, processes: &ProcessTable, now: u64, sink: &mut Sink) {
        let since = *self.watching_since.get_or_insert(now);
        let outage = self.polling.outage.latest();
        for process in processes.iter() {
            for (&tid, thread) in &process.threads {
                let files = ThreadFiles { pid: process.pid(), tid };
                let lived_unseen = outage.contains(&thread.started_at) && !self.closed.contains(&(files.pid, tid));
                if thread.ended_at.is_some() && !lived_unseen {
                    continue;
                }
                let new = || WatchedThread::new(files, thread, since);
                let watched = self.threads.entry((files.pid, tid)).or_insert_with(new);
                if !Arc::ptr_eq(&watched.track, &thread.track) {
                    watched.track = thread.track.clone();
                }
            }
        }

        let thread_of = |&(pid, tid): &(Pid, Pid)| processes.get(pid)?.threads.get(&tid);
        self.closed.retain(|key| thread_of(key).is_some_and(|thread| thread.ended_at.is_some()));
        for (key, watched) in self.threads.extract_if(|key, _| thread_of(key).is_none_or(|it| it.ended_at.is_some())) {
            // Nothing is known of the end of a thread that has been forgotten.
            if let Some(ended_at) = thread_of(&key).and_then(|thread| thread.ended_at) {
                self.closed.insert(key);
                watched.close(ended_at, &mut self.unassigned, &self.polling, sink);
            }
        }
    }

    fn begin_poll(&mut self, processes: &ProcessTable, sink: &mut Sink) {
        let now = clock::monotonic();
        self.polling.outage.note_awake(now);
        self.polling.walker.begin_batch();
        self.follow_threads(processes, now, sink);
    }
}

impl Source for Wall {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.metric.clone()]
    }

    fn on_sample(&mut self, unwound: &Unwound, process: &ProcessSnapshot, sink: &mut Sink) {
        let Some(entry) = cpu::sampled(unwound, self.metric.id) else { return };
        let sample = &unwound.sample;
        if let Some(watched) = self.threads.get_mut(&(process.key.pid, sample.tid)) {
            watched.note_sample(sample.time, &unwound.trace, entry.value);
        } else {
            self.polling.outage.note_awake(clock::monotonic());
            if !self.polling.outage.time_of_loss(sample.time).is_empty() {
                self.unassigned += entry.value;
            }
        }
        sink.emit(&sample.track, entry.with(Detail::State(state::RUNNING)));
    }

    fn on_event(&mut self, _: u64, track: &Arc<Track>, event: &Event, _: &ProcessSnapshot, sink: &mut Sink) {
        let Some(entry) = cpu::lost(event, self.metric.id) else { return };
        if entry.duration != Some(0) {
            self.unassigned += entry.value;
        }
        sink.emit(track, entry.with(Detail::State(state::RUNNING)));
    }

    fn poll(&mut self, processes: &ProcessTable, sink: &mut Sink) {
        self.polling.outage.note_awake(clock::monotonic());
        let Some(now) = self.timer.due() else { return };
        if self.watching_since.is_none() && (ThreadFiles { pid: processes.root, tid: processes.root }).is_hidden() {
            sink.notes.warn("no-wall", "blocked time is missing, since /proc does not show where threads wait; run with CAP_SYS_PTRACE, or launch the program under ascribe");
        }
        self.begin_poll(processes, sink);
        let are_many = self.threads.len() > self.many_threads;
        let mut due: Vec<_> = self.threads.values_mut().filter(|watched| watched.due_at(are_many) <= now).collect();
        due.sort_unstable_by_key(|watched| watched.due_at(are_many));
        let deadline = clock::monotonic() + LONGEST_POLL;
        for watched in due {
            if clock::monotonic() >= deadline {
                break;
            }
            watched.poll(processes, &mut self.polling, sink);
        }
        sink.discoveries.append(self.polling.walker.take_discoveries());
    }

    fn settle(&mut self, pid: Pid, processes: &ProcessTable, sink: &mut Sink) {
        self.begin_poll(processes, sink);
        for watched in self.threads.values_mut().filter(|watched| watched.files.pid == pid) {
            watched.poll(processes, &mut self.polling, sink);
            watched.flush(self.metric.id, sink);
        }
        sink.discoveries.append(self.polling.walker.take_discoveries());
    }
}
