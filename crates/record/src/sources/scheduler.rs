//! What the kernel counts for each thread and samples cannot show: the time that it waited for a CPU and, where the
//! kernel may not be sampled, the time that it spent there.

use std::sync::Arc;

use ascribe_linux::proc::{self, ThreadFiles};
use ascribe_linux::{Pid, clock};
use ascribe_model::{Id, Metric, Unit, marker, metric, state};
use rustc_hash::FxHashMap;

use super::{Source, Timer, cpu, wall};
use crate::decode::{Code, Detail, Entry, World};
use crate::session::Shared;
use crate::start::Setting;
use crate::{MILLISECOND, Options, SourceKind};

const POLL_EVERY: u64 = 200 * MILLISECOND;
/// Of the threads that had no sample, this many are read each time, those that have waited longest first.
const QUIET_PER_POLL: usize = 32;

#[derive(Clone, Copy, Default)]
struct Reading {
    time: u64,
    runnable: u64,
    kernel: u64,
}

pub(super) struct Scheduler {
    runnable: Metric,
    /// The metrics that get `[kernel]` events.
    kernel_metrics: Vec<(Id, Detail)>,
    shared: Arc<Shared>,
    timer: Timer,
    /// By process and thread, since a thread keeps its counters through an `exec`.
    readings: FxHashMap<(Pid, Pid), Reading>,
    /// Threads that were there before this have counted from earlier on.
    counted_from: Option<u64>,
    /// The root's kernel time before the recording, with its children's, plus all that has been shown.
    kernel_accounted: Option<u64>,
}

impl Scheduler {
    pub fn new(options: &Options, setting: &Setting, shared: &Arc<Shared>) -> Self {
        let on_cpu = [
            (SourceKind::Cpu, cpu::metric().id, Detail::None),
            (SourceKind::Wall, wall::metric().id, Detail::State(state::RUNNING)),
        ];
        let unsampled = on_cpu.into_iter().filter(|(source, ..)| !setting.sees_kernel && options.has(source));
        Self {
            runnable: Metric::new(metric::RUNNABLE, Unit::Nanoseconds),
            kernel_metrics: unsampled.map(|(_, metric, detail)| (metric, detail)).collect(),
            shared: shared.clone(),
            timer: Timer::new(POLL_EVERY),
            readings: FxHashMap::default(),
            counted_from: setting.began.map(|_| 0),
            kernel_accounted: setting.began.map(|_| 0),
        }
    }

    fn emit_kernel(&mut self, world: &mut World, files: ThreadFiles, (from, to): (u64, u64), time: u64) {
        self.kernel_accounted = self.kernel_accounted.map(|accounted| accounted + time);
        for (metric, detail) in self.kernel_metrics.iter().filter(|_| time > 0) {
            world.emit(
                files.pid,
                files.tid,
                Entry::counted(from, to, *metric, time, Code::Marker(marker::KERNEL)).with(detail.clone()),
            );
        }
    }

    fn read(&mut self, world: &mut World, files: ThreadFiles) -> Option<()> {
        let thread = world.processes.get(&files.pid)?.threads.get(&files.tid)?;
        let kernel = if self.kernel_metrics.is_empty() { 0 } else { files.stat()?.kernel_cpu };
        let now = Reading { time: clock::monotonic(), runnable: files.schedule().unwrap_or_default().runnable, kernel };
        let is_new = self.counted_from.is_some_and(|from| thread.started_at > from);
        let first = if is_new { Reading { time: thread.started_at, ..Reading::default() } } else { now };
        let then = self.readings.insert((files.pid, files.tid), now).unwrap_or(first);
        if now.runnable > then.runnable {
            let entry = Entry::counted(
                then.time,
                now.time,
                self.runnable.id,
                now.runnable - then.runnable,
                Code::Marker(marker::RUNNABLE),
            );
            world.emit(files.pid, files.tid, entry);
        }
        self.emit_kernel(world, files, (then.time, now.time), now.kernel.saturating_sub(then.kernel));
        Some(())
    }
}

impl Source for Scheduler {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.runnable.clone()]
    }

    fn poll(&mut self, world: &mut World) {
        let Some(now) = self.timer.due() else { return };
        let is_baseline = self.counted_from.is_none();
        let (mut busy, mut quiet, mut kept) = (Vec::new(), Vec::new(), FxHashMap::default());
        for process in world.processes.values() {
            for (&tid, thread) in process.threads.iter().filter(|(_, thread)| thread.ended_at.is_none()) {
                let files = ThreadFiles { pid: process.pid, tid };
                let reading = self.readings.remove(&(files.pid, tid));
                kept.extend(reading.map(|reading| ((files.pid, tid), reading)));
                let read_at = reading.map_or(0, |reading| reading.time);
                if is_baseline || thread.sampled_at > read_at { busy.push(files) } else { quiet.push((read_at, files)) }
            }
        }
        self.readings = kept;
        quiet.sort_unstable_by_key(|(read_at, _)| *read_at);
        for files in busy.into_iter().chain(quiet.into_iter().take(QUIET_PER_POLL).map(|(_, files)| files)) {
            self.read(world, files);
        }
        if is_baseline {
            self.counted_from = Some(now);
            self.kernel_accounted = proc::stat(world.root).map(|root| root.kernel_cpu + root.children_kernel_cpu);
        }
    }

    fn settle(&mut self, pid: Pid, world: &mut World) {
        let threads = world.processes.get(&pid).into_iter().flat_map(|process| &process.threads);
        let seen: Vec<Pid> = threads
            .filter(|(_, thread)| thread.is_announced && thread.ended_at.is_none())
            .map(|(&tid, _)| tid)
            .collect();
        for tid in seen {
            self.read(world, ThreadFiles { pid, tid });
        }
    }

    /// What threads spent in the kernel after their last reading shows only in the process's own total.
    fn finish(&mut self, world: &mut World) {
        let running = || proc::stat(world.root).map(|root| root.kernel_cpu + root.children_kernel_cpu);
        let total = self.shared.ended.get().map(|ended| ended.kernel_cpu).or_else(running);
        if let (Some(total), Some(accounted), Some(began)) = (total, self.kernel_accounted, world.began) {
            let root = ThreadFiles { pid: world.root, tid: world.root };
            self.emit_kernel(world, root, (began, clock::monotonic()), total.saturating_sub(accounted));
        }
    }
}
