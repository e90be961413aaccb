//! The CPU time of the profiled processes by the kernel's own clocks, against which the samples' coverage is judged.

use std::sync::Arc;

use ascribe_linux::{Pid, cgroup, clock, proc};
use ascribe_model::Total;
use rustc_hash::FxHashMap;

use super::source::Source;
use crate::process::ProcessTable;
use crate::setup::{Setup, Status};
use crate::sink::Sink;
use crate::time::{MILLISECOND, Timer};

/// Two sums, each of which can only be too low. `own` misses processes that lived between two readings, and `tree`
/// misses orphans, whose time no profiled parent collects.
#[derive(Clone, Copy, Default)]
struct Sums {
    own: u64,
    tree: u64,
}

pub struct CpuAccounting {
    status: Arc<Status>,
    timer: Timer,
    own: FxHashMap<Pid, u64>,
    own_of_ended: u64,
    baseline: Option<Sums>,
    reported: u64,
    /// What the cgroup had used at the last reading, less the recorder.
    cgroup_used: Option<u64>,
}

impl CpuAccounting {
    pub fn new(setup: &Setup, status: &Arc<Status>) -> Self {
        let baseline = setup.began.map(|_| Sums { own: setup.cpu_before_exec, tree: setup.cpu_before_exec });
        let (status, timer) = (status.clone(), Timer::new(250 * MILLISECOND));
        Self { status, timer, own: FxHashMap::default(), own_of_ended: 0, baseline, reported: 0, cgroup_used: None }
    }

    /// It has processes too that came and went unseen.
    fn read_cgroup(&mut self, processes: &ProcessTable) -> Option<u64> {
        let (directory, recorder) = (processes.members.cgroup()?, std::process::id());
        let is_inside = cgroup::processes(directory).contains(&recorder);
        let own = clock::process_cpu(recorder).filter(|_| is_inside).unwrap_or(0);
        let used = cgroup::cpu_time(directory)?.wrapping_sub(own);
        let gained = used.wrapping_sub(self.cgroup_used.replace(used).unwrap_or(used)) as i64;
        Some(self.reported + gained.max(0) as u64)
    }

    fn read(&mut self, processes: &ProcessTable, sink: &mut Sink) {
        let total = self.read_cgroup(processes).unwrap_or_else(|| self.read_processes(processes));
        if total > self.reported {
            sink.totals.push(Total::new(Total::PROCESS_CPU, (total - self.reported) as i64));
            self.reported = total;
        }
    }

    fn read_processes(&mut self, processes: &ProcessTable) -> u64 {
        let root = self.status.ended.get().map(|ended| ended.cpu);
        // Parents first: a child that is collected between the two readings is then missed, not counted twice.
        let mut pids: Vec<_> =
            processes.iter().map(|it| (it.pid() != processes.root, it.key().started_at, it.pid())).collect();
        pids.sort_unstable();
        let mut tree = root.unwrap_or(0);
        for (_, _, pid) in pids {
            if let (Some(stat), Some(own)) = (proc::stat(pid), clock::process_cpu(pid)) {
                self.own.insert(pid, own);
                tree += own + stat.children_cpu;
            }
        }
        self.own_of_ended +=
            self.own.extract_if(|pid, _| processes.get(*pid).is_none()).map(|(_, own)| own).sum::<u64>();
        let now = Sums { own: self.own_of_ended + self.own.values().sum::<u64>(), tree };
        let baseline = self.baseline.get_or_insert(now);
        // A parent also collects the time of children that another recorder has had.
        let tree = if processes.has_left_out { 0 } else { now.tree.saturating_sub(baseline.tree) };
        now.own.saturating_sub(baseline.own).max(tree)
    }
}

impl Source for CpuAccounting {
    fn poll(&mut self, processes: &ProcessTable, sink: &mut Sink) {
        if self.timer.due().is_some() {
            self.read(processes, sink);
        }
    }

    fn finish(&mut self, processes: &ProcessTable, sink: &mut Sink) {
        self.read(processes, sink);
    }
}
