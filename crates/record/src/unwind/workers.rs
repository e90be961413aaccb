//! Shares a batch's samples among as many threads as it takes to keep up.
//!
//! The calling thread is the first worker, so a light load wakes no other. A sampled thread stays with one worker,
//! whose caches then hold its code.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use ascribe_linux::{Pid, clock};
use ascribe_native::Failure;
use rustc_hash::FxHashMap;

use super::trace::{Discoveries, Unwound};
use super::walker::{StackWalker, WalkerSetup};
use crate::options::{Options, SourceKind};
use crate::process::{ProcessSnapshot, Sample};
use crate::time::MILLISECOND;

/// The load is judged over this long.
const LOAD_WINDOW: u64 = 100 * MILLISECOND;
/// Of the time, unwinding should take no more than this. The calling thread has other work too.
const HIGHEST_LOAD: f64 = 0.5;
/// A worker ends once the others would have stayed under this for `CALM_WINDOWS`, since its caches are dear.
const LOW_LOAD: f64 = 0.2;
const CALM_WINDOWS: u32 = 50;
/// Fewer are walked sooner than another thread wakes.
const FEWEST_SHARED: usize = 8;
const MOST_ASSIGNED: usize = 1 << 16;

type Job = (Arc<ProcessSnapshot>, Box<Sample>);

struct Worker {
    walker: StackWalker,
    keeps_stacks: bool,
}

impl Worker {
    fn unwind(&mut self, process: &ProcessSnapshot, mut sample: Box<Sample>) -> Unwound {
        let (trace, extent) = self.walker.trace(process, sample.tid, &mut sample.stack);
        if matches!(trace.failure, Some(Failure::UnknownCode | Failure::UnknownJvm)) {
            // It may be walked again.
            sample.stack.kernel.clone_from(&trace.kernel);
        }
        let walk = self.walker.last_walk();
        let mut trail = Vec::new();
        if self.keeps_stacks || trace.failure.is_some() || trace.is_live_read {
            trail.clone_from(&walk.trail);
        } else {
            sample.stack.bytes = Vec::new();
        }
        Unwound { sample, trace: Arc::new(trace), extent, trail, last_frame_end: walk.last_frame_end() }
    }

    fn unwind_all(&mut self, jobs: Vec<Job>) -> (Vec<Unwound>, Discoveries) {
        self.walker.begin_batch();
        let unwound = jobs.into_iter().map(|(process, sample)| self.unwind(&process, sample)).collect();
        (unwound, self.walker.take_discoveries())
    }
}

/// Its thread ends when this is dropped.
struct WorkerThread {
    jobs: Sender<Vec<Job>>,
    results: Receiver<(Vec<Unwound>, Discoveries)>,
}

impl WorkerThread {
    fn start(setup: WalkerSetup, keeps_stacks: bool) -> std::io::Result<Self> {
        let (jobs, incoming) = channel();
        let (outgoing, results) = channel();
        thread::Builder::new().name("ascribe-unwind".into()).spawn(move || {
            ascribe_linux::hurry_this_thread();
            let mut worker = Worker { walker: StackWalker::new(setup), keeps_stacks };
            for jobs in incoming {
                if outgoing.send(worker.unwind_all(jobs)).is_err() {
                    return;
                }
            }
        })?;
        Ok(Self { jobs, results })
    }
}

/// Decides how many workers there should be.
struct Load {
    most_workers: usize,
    window_start: u64,
    busy: u64,
    calm_windows: u32,
}

impl Load {
    /// Unwinding with `workers` has just taken `took`.
    fn wanted_workers(&mut self, workers: usize, took: u64, now: u64) -> usize {
        self.busy += took;
        if now - self.window_start < LOAD_WINDOW {
            return workers;
        }
        let load = self.busy as f64 / (now - self.window_start) as f64;
        self.window_start = now;
        self.busy = 0;
        let is_calm = workers > 1 && load * workers as f64 / ((workers - 1) as f64) < LOW_LOAD;
        self.calm_windows = if is_calm { self.calm_windows + 1 } else { 0 };
        if self.calm_windows >= CALM_WINDOWS {
            self.calm_windows = 0;
            return workers - 1;
        }
        ((workers as f64 * load / HIGHEST_LOAD).ceil() as usize).clamp(workers, self.most_workers.max(workers))
    }
}

pub struct Workers {
    setup: WalkerSetup,
    first: Worker,
    others: Vec<WorkerThread>,
    /// Each sampled thread's worker. They are dealt out in turn.
    assigned: FxHashMap<Pid, usize>,
    /// None if the number is fixed.
    load: Option<Load>,
}

impl Workers {
    pub fn new(options: &Options, setup: WalkerSetup) -> Self {
        // The program needs the CPUs more than we do.
        let most_workers = thread::available_parallelism().map_or(1, |cpus| cpus.get().div_ceil(2));
        let load = Load { most_workers, window_start: clock::monotonic(), busy: 0, calm_windows: 0 };
        let first = Worker { walker: StackWalker::new(setup), keeps_stacks: options.has(&SourceKind::Data) };
        Self { setup, first, others: Vec::new(), assigned: FxHashMap::default(), load: Some(load) }
    }

    pub fn fix_count(&mut self, count: usize) {
        self.load = None;
        self.resize(count);
    }

    fn resize(&mut self, count: usize) {
        tracing::info!("unwinding runs on {count} workers");
        self.assigned.clear();
        self.others.truncate(count.saturating_sub(1));
        while self.others.len() + 1 < count {
            match WorkerThread::start(self.setup, self.first.keeps_stacks) {
                Ok(worker) => self.others.push(worker),
                Err(error) => return tracing::warn!("cannot start a worker: {error}"),
            }
        }
    }

    fn worker_of(&mut self, tid: Pid) -> usize {
        if self.assigned.len() >= MOST_ASSIGNED {
            self.assigned.clear();
        }
        let next = self.assigned.len() % (self.others.len() + 1);
        *self.assigned.entry(tid).or_insert(next)
    }

    fn share(&mut self, jobs: Vec<Job>) -> (Vec<Unwound>, Discoveries) {
        const HAS_FAILED: &str = "a worker ends early only by a panic";
        let owners: Vec<usize> = jobs.iter().map(|(_, sample)| self.worker_of(sample.tid)).collect();
        let mut shares: Vec<Vec<Job>> = (0..=self.others.len()).map(|_| Vec::new()).collect();
        for (job, &owner) in jobs.into_iter().zip(&owners) {
            shares[owner].push(job);
        }
        let own_share = shares.remove(0);
        for (worker, share) in self.others.iter().zip(shares) {
            worker.jobs.send(share).expect(HAS_FAILED);
        }
        let (own, mut discoveries) = self.first.unwind_all(own_share);
        let mut results = vec![own.into_iter()];
        for worker in &self.others {
            let (unwound, more) = worker.results.recv().expect(HAS_FAILED);
            results.push(unwound.into_iter());
            discoveries.append(more);
        }
        (owners.into_iter().filter_map(|owner| results[owner].next()).collect(), discoveries)
    }

    /// Returns the samples in their order.
    pub fn unwind(&mut self, jobs: Vec<Job>) -> (Vec<Unwound>, Discoveries) {
        let (workers, start) = (self.others.len() + 1, clock::monotonic());
        let results =
            if workers == 1 || jobs.len() < FEWEST_SHARED { self.first.unwind_all(jobs) } else { self.share(jobs) };
        if let Some(load) = &mut self.load {
            let now = clock::monotonic();
            let wanted = load.wanted_workers(workers, now - start, now);
            if wanted != workers {
                self.resize(wanted);
            }
        }
        results
    }

    pub fn unwind_again(&mut self, process: &ProcessSnapshot, failed: Unwound) -> (Unwound, Discoveries) {
        (self.first.unwind(process, failed.sample), self.first.walker.take_discoveries())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many workers there are after each window, with `work` windows' worth of unwinding in each.
    fn workers_under(load: &mut Load, mut workers: usize, work: f64, windows: usize) -> Vec<usize> {
        let mut counts = Vec::new();
        for _ in 0..windows {
            let took = (LOAD_WINDOW as f64 * (work / workers as f64).min(1.0)) as u64;
            workers = load.wanted_workers(workers, took, load.window_start + LOAD_WINDOW);
            counts.push(workers);
        }
        counts
    }

    #[test]
    fn workers_follow_the_load_up_at_once_and_down_slowly() {
        let mut load = Load { most_workers: 12, window_start: 0, busy: 0, calm_windows: 0 };
        assert_eq!(workers_under(&mut load, 1, 0.4, 3), [1, 1, 1]);
        assert_eq!(workers_under(&mut load, 1, 3.0, 4), [2, 4, 6, 6]);
        assert_eq!(workers_under(&mut load, 6, 100.0, 2), [12, 12]);
        let idle = workers_under(&mut load, 3, 0.1, 3 * CALM_WINDOWS as usize);
        assert_eq!([idle[0], idle[CALM_WINDOWS as usize], idle[idle.len() - 1]], [3, 2, 1]);
    }
}
