//! Which CPUs get events and buffers. Each costs memory, and time whenever a thread starts, so on a large machine only
//! those do that the program may run on. A thread can change that, so all are asked from time to time.

use ascribe_linux::perf::Record;
use ascribe_linux::{Pid, clock, proc};
use rustc_hash::FxHashSet;
use rustix::thread::{CpuSet, sched_getaffinity};

use super::batch::Input;

/// Fewer are not worth the few milliseconds that are missed when a thread moves to one of them.
const FEWEST_LEFT_OUT: usize = 8;
/// Asking takes at most this small a part of the time.
const REST_PER_WORK: u64 = 200;

/// Those of `cpus` that the thread may run on. None if it has ended. Zero stands for the calling thread.
fn allowed_among(tid: Pid, cpus: &[u32]) -> Option<Vec<u32>> {
    match sched_getaffinity(rustix::process::Pid::from_raw(tid as i32)) {
        Ok(set) => Some(
            cpus.iter().copied().filter(|&cpu| cpu as usize >= CpuSet::MAX_CPU || set.is_set(cpu as usize)).collect(),
        ),
        Err(rustix::io::Errno::SRCH) => None,
        // The machine has more CPUs than the set.
        Err(_) => Some(cpus.to_vec()),
    }
}

pub struct Cpus {
    pub covered: Vec<u32>,
    left_out: Vec<u32>,
    threads: FxHashSet<Pid>,
    next_check: u64,
}

impl Cpus {
    pub fn new(covered: Vec<u32>, left_out: Vec<u32>) -> Self {
        Self { covered, left_out, threads: FxHashSet::default(), next_check: 0 }
    }

    pub fn for_threads(tids: &[Pid]) -> Self {
        let online = proc::online_cpus();
        let allowed: FxHashSet<u32> = tids.iter().filter_map(|&tid| allowed_among(tid, &online)).flatten().collect();
        if allowed.is_empty() || online.len() - allowed.len() < FEWEST_LEFT_OUT {
            return Self::new(online, Vec::new());
        }
        let (covered, left_out) = online.into_iter().partition(|cpu| allowed.contains(cpu));
        Self::new(covered, left_out)
    }

    pub fn are_all_covered(&self) -> bool {
        self.left_out.is_empty()
    }

    pub fn follow(&mut self, tids: &[Pid]) {
        if !self.are_all_covered() {
            self.threads.extend(tids);
        }
    }

    /// Returns the CPUs that threads have gained, which count as covered from now on.
    pub fn take_gained(&mut self, inputs: &[(u64, Input)]) -> Vec<u32> {
        if self.are_all_covered() {
            return Vec::new();
        }
        for (_, input) in inputs {
            if let Input::Change(Record::Forked { tid, .. }) = input {
                self.threads.insert(*tid);
            }
        }
        let start = clock::monotonic();
        if start < self.next_check {
            return Vec::new();
        }
        let mut gained = Vec::new();
        self.threads.retain(|&tid| {
            let Some(more) = allowed_among(tid, &self.left_out) else { return false };
            self.left_out.retain(|cpu| !more.contains(cpu));
            gained.extend(more);
            true
        });
        self.covered.extend(&gained);
        self.next_check = start + ((clock::monotonic() - start) * REST_PER_WORK).min(crate::time::SECOND);
        gained
    }
}
