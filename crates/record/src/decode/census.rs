//! Follows processes and threads through /proc where perf's records are missing, and lets go of those that have ended.

use ascribe_linux::{clock, proc};

use super::process::Pace;
use super::world::World;
use crate::{MILLISECOND, SECOND};

/// What has ended is kept this long, for the agent's records and for the sources' last look.
const LINGER: u64 = 500 * MILLISECOND;
const TRACKED_EVERY: u64 = SECOND;
const UNTRACKED_EVERY: u64 = 50 * MILLISECOND;

#[derive(Default)]
pub(super) struct Census {
    /// Records of forks and mappings may have been lost.
    pub needs_search: bool,
    next: u64,
    counting: Pace,
    searching: Pace,
}

impl Census {
    pub fn take_if_due(&mut self, world: &mut World, until: u64) {
        if until < self.next {
            return;
        }
        self.next = until + if world.is_tracked { TRACKED_EVERY } else { UNTRACKED_EVERY };
        let now = clock::monotonic();
        self.counting.run(|| world.count_living(now));
        if self.needs_search || !world.is_tracked {
            self.needs_search = self.searching.run(|| world.search(now)).is_none();
        }
        world.bury(until);
    }
}

impl World {
    /// Reads from /proc what perf's records would have said.
    pub(super) fn search(&mut self, time: u64) {
        for pid in proc::process_tree(self.root).into_iter().filter(|&pid| proc::is_running(pid)) {
            self.process(pid, time).read_mappings();
            for tid in proc::threads(pid) {
                self.thread(pid, tid, time);
            }
        }
    }

    fn count_living(&mut self, now: u64) {
        for pid in self.pids() {
            if clock::process_cpu(pid).is_none() {
                self.process(pid, now).ended_at.get_or_insert(now);
            } else if !self.is_tracked {
                let living = proc::threads(pid);
                let process = self.process(pid, now);
                let gone = process.threads.iter_mut().filter(|(tid, _)| !living.is_empty() && !living.contains(tid));
                gone.for_each(|(_, thread)| _ = thread.ended_at.get_or_insert(now));
                living.into_iter().for_each(|tid| _ = self.thread(pid, tid, now));
            }
        }
    }

    fn bury(&mut self, until: u64) {
        let is_due = |ended_at: Option<u64>| ended_at.is_some_and(|at| at + LINGER < until);
        for pid in self.pids() {
            let process = self.process(pid, until);
            if is_due(process.ended_at) {
                self.remove_process(pid);
            } else {
                let ended: Vec<_> = process.threads.extract_if(|_, thread| is_due(thread.ended_at)).collect();
                ended.into_iter().for_each(|(_, thread)| self.retire(thread));
            }
        }
    }
}
