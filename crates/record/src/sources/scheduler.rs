//! What the kernel counts for each thread and samples cannot show: the time that it waited for a CPU and, where the
//! kernel may not be sampled, the time that it spent there.

use std::sync::Arc;

use ascribe_linux::proc::{self, ThreadFiles};
use ascribe_linux::{Pid, clock};
use ascribe_model::{Id, Metric, Track, Unit, marker, metric, state};
use rustc_hash::FxHashMap;

use super::source::Source;
use super::{cpu, wall};
use crate::options::{Options, SourceKind};
use crate::process::{ProcessTable, Thread};
use crate::setup::{Setup, Status};
use crate::sink::{Code, Detail, Entry, Sink};
use crate::time::{MILLISECOND, Timer};

const POLL_EVERY: u64 = 200 * MILLISECOND;
/// Of the threads that had no sample and have not been read for this long, the few that have waited longest are read.
const QUIET_POLL_EVERY: u64 = 2000 * MILLISECOND;
const QUIET_PER_POLL: usize = 32;

#[derive(Clone, Copy, Default)]
struct Reading {
    time: u64,
    runnable: u64,
    kernel: u64,
}

pub struct Scheduler {
    runnable: Metric,
    /// The metrics that get `[kernel]` events.
    kernel_metrics: Vec<(Id, Detail)>,
    status: Arc<Status>,
    timer: Timer,
    /// By process and thread, since a thread keeps its counters through an `exec`.
    readings: FxHashMap<(Pid, Pid), Reading>,
    /// Threads that were there before this have counted from earlier on.
    counted_from: Option<u64>,
    /// The root's kernel time before the recording, with its children's, plus all that has been shown.
    kernel_accounted: Option<u64>,
}

impl Scheduler {
    pub fn new(options: &Options, setup: &Setup, status: &Arc<Status>) -> Self {
        let on_cpu = [
            (SourceKind::Cpu, cpu::metric().id, Detail::None),
            (SourceKind::Wall, wall::metric().id, Detail::State(state::RUNNING)),
        ];
        let unsampled = on_cpu.into_iter().filter(|(source, ..)| !setup.sees_kernel && options.has(source));
        Self {
            runnable: Metric::new(metric::RUNNABLE, Unit::Nanoseconds),
            kernel_metrics: unsampled.map(|(_, metric, detail)| (metric, detail)).collect(),
            status: status.clone(),
            timer: Timer::new(POLL_EVERY),
            readings: FxHashMap::default(),
            counted_from: setup.began.map(|_| 0),
            kernel_accounted: setup.began.map(|_| 0),
        }
    }

    fn emit_kernel(&mut self, track: &Arc<Track>, from: u64, to: u64, time: u64, sink: &mut Sink) {
        if time == 0 {
            return;
        }
        self.kernel_accounted = self.kernel_accounted.map(|accounted| accounted + time);
        for (metric, detail) in &self.kernel_metrics {
            sink.emit(
                track,
                Entry::counted(from, to, *metric, time, Code::Marker(marker::KERNEL)).with(detail.clone()),
            );
        }
    }

    fn read(&mut self, files: ThreadFiles, thread: &Thread, sink: &mut Sink) {
        let mut kernel = 0;
        if !self.kernel_metrics.is_empty() {
            let Some(stat) = files.stat() else { return };
            kernel = stat.kernel_cpu;
        }
        let now = Reading { time: clock::monotonic(), runnable: files.schedule().unwrap_or_default().runnable, kernel };
        let is_new = self.counted_from.is_some_and(|from| thread.started_at > from);
        let first = if is_new { Reading { time: thread.started_at, ..Reading::default() } } else { now };
        let then = self.readings.insert((files.pid, files.tid), now).unwrap_or(first);
        if now.runnable > then.runnable {
            let waited = now.runnable - then.runnable;
            let entry = Entry::counted(then.time, now.time, self.runnable.id, waited, Code::Marker(marker::RUNNABLE));
            sink.emit(&thread.track, entry);
        }
        self.emit_kernel(&thread.track, then.time, now.time, now.kernel.saturating_sub(then.kernel), sink);
    }
}

fn kernel_cpu_with_children(pid: Pid) -> Option<u64> {
    proc::stat(pid).map(|stat| stat.kernel_cpu + stat.children_kernel_cpu)
}

impl Source for Scheduler {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.runnable.clone()]
    }

    fn poll(&mut self, processes: &ProcessTable, sink: &mut Sink) {
        let Some(now) = self.timer.due() else { return };
        let is_baseline = self.counted_from.is_none();
        let is_living = |&(pid, tid): &(Pid, Pid)| {
            processes.get(pid).and_then(|process| process.threads.get(&tid)).is_some_and(|it| it.ended_at.is_none())
        };
        self.readings.retain(|thread, _| is_living(thread));
        let mut quiet = Vec::new();
        for process in processes.iter() {
            for (tid, thread) in process.living_threads() {
                let files = ThreadFiles { pid: process.pid(), tid };
                let read_at = self.readings.get(&(files.pid, tid)).map_or(0, |reading| reading.time);
                if is_baseline || thread.sampled_at > read_at {
                    self.read(files, thread, sink);
                } else if now >= read_at + QUIET_POLL_EVERY {
                    quiet.push((read_at, files, thread));
                }
            }
        }
        quiet.sort_unstable_by_key(|(read_at, ..)| *read_at);
        for (_, files, thread) in quiet.into_iter().take(QUIET_PER_POLL) {
            self.read(files, thread, sink);
        }
        if is_baseline {
            self.counted_from = Some(now);
            self.kernel_accounted =
                kernel_cpu_with_children(processes.root).filter(|_| processes.members.cgroup().is_none());
        }
    }

    fn settle(&mut self, pid: Pid, processes: &ProcessTable, sink: &mut Sink) {
        let Some(process) = processes.get(pid) else { return };
        for (tid, thread) in process.living_threads() {
            if thread.sampled_at > 0 || self.readings.contains_key(&(pid, tid)) {
                self.read(ThreadFiles { pid, tid }, thread, sink);
            }
        }
    }

    /// What threads spent in the kernel after their last reading shows only in the process's own total.
    fn finish(&mut self, processes: &ProcessTable, sink: &mut Sink) {
        let total =
            self.status.ended.get().map(|it| it.kernel_cpu).or_else(|| kernel_cpu_with_children(processes.root));
        if let (Some(total), Some(accounted)) = (total, self.kernel_accounted)
            && let (Some(began), Some(track)) = (processes.began, processes.root_track())
        {
            self.emit_kernel(track, began, clock::monotonic(), total.saturating_sub(accounted), sink);
        }
    }
}
