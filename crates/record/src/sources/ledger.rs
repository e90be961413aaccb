//! The CPU time of the profiled processes by the kernel's own clocks, against which the samples' coverage is judged.

use std::sync::Arc;

use ascribe_linux::{Pid, clock, proc};
use ascribe_model::{Metric, Total};
use rustc_hash::FxHashMap;

use super::{Source, Timer};
use crate::MILLISECOND;
use crate::decode::World;
use crate::session::Shared;
use crate::start::Setting;

/// Two sums, each of which can only be too low. `own` misses processes that lived between two readings, and `tree`
/// misses orphans, whose time no profiled parent collects.
#[derive(Clone, Copy, Default)]
struct Sums {
    own: u64,
    tree: u64,
}

pub(super) struct Ledger {
    shared: Arc<Shared>,
    timer: Timer,
    own: FxHashMap<Pid, u64>,
    own_of_ended: u64,
    baseline: Option<Sums>,
    reported: u64,
}

impl Ledger {
    pub fn new(setting: &Setting, shared: &Arc<Shared>) -> Self {
        let baseline = setting.began.map(|_| Sums { own: setting.cpu_before_exec, tree: setting.cpu_before_exec });
        let (shared, timer) = (shared.clone(), Timer::new(250 * MILLISECOND));
        Self { shared, timer, own: FxHashMap::default(), own_of_ended: 0, baseline, reported: 0 }
    }

    fn read(&mut self, world: &mut World) {
        let root = self.shared.ended.get().map(|ended| ended.cpu);
        // Parents first: a child that is collected between the two readings is then missed, not counted twice.
        let mut pids: Vec<_> = world
            .processes
            .values()
            .map(|process| (process.pid != world.root, process.started_at, process.pid))
            .collect();
        pids.sort_unstable();
        let mut tree = root.unwrap_or(0);
        for (_, _, pid) in pids {
            if let (Some(stat), Some(own)) = (proc::stat(pid), clock::process_cpu(pid)) {
                self.own.insert(pid, own);
                tree += own + stat.children_cpu;
            }
        }
        self.own_of_ended +=
            self.own.extract_if(|pid, _| !world.processes.contains_key(pid)).map(|(_, own)| own).sum::<u64>();
        let now = Sums { own: self.own_of_ended + self.own.values().sum::<u64>(), tree };
        let baseline = self.baseline.get_or_insert(now);
        let total = now.own.saturating_sub(baseline.own).max(now.tree.saturating_sub(baseline.tree));
        if total > self.reported {
            world.out.batch.totals.push(Total::new(Total::PROCESS_CPU, (total - self.reported) as i64));
            self.reported = total;
        }
    }
}

impl Source for Ledger {
    fn metrics(&self) -> Vec<Metric> {
        Vec::new()
    }

    fn poll(&mut self, world: &mut World) {
        if self.timer.due().is_some() {
            self.read(world);
        }
    }

    fn finish(&mut self, world: &mut World) {
        self.read(world);
    }
}
