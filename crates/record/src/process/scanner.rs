//! Follows processes and threads through /proc where perf's records are missing, and lets go of those that have ended.

use ascribe_linux::proc::{self, Mapping};
use ascribe_linux::{Pid, clock};

use super::state::Process;
use super::table::ProcessTable;
use crate::time::{MILLISECOND, RateLimiter, SECOND};

/// What has ended is kept this long, for the agent's records and for the sources' last look.
const LINGER: u64 = 500 * MILLISECOND;
const TRACKED_EVERY: u64 = SECOND;
const UNTRACKED_EVERY: u64 = 50 * MILLISECOND;

#[derive(Default)]
pub struct ProcScanner {
    /// Records of forks and mappings may have been lost.
    pub needs_search: bool,
    next: u64,
    counting: RateLimiter,
    searching: RateLimiter,
}

impl ProcScanner {
    pub fn scan_if_due(&mut self, table: &mut ProcessTable) {
        if table.until < self.next {
            return;
        }
        self.next = table.until + if table.is_tracked { TRACKED_EVERY } else { UNTRACKED_EVERY };
        let now = clock::monotonic();
        self.counting.run(|| mark_ended(table, now));
        if self.needs_search || !table.is_tracked {
            self.needs_search = self.searching.run(|| search(table, now)).is_none();
        }
        forget_ended(table);
    }
}

/// The kernel maps the executable below its libraries.
fn runs_another_program(process: &Process) -> bool {
    let Some(program) = process.snapshot.space.regions().find(|region| region.inode != 0) else { return false };
    let mappings = proc::mappings(process.pid()).unwrap_or_default();
    let is_there =
        |mapping: &Mapping| mapping.inode == program.inode || mapping.start == program.start && mapping.inode == 0;
    !mappings.is_empty() && !mappings.iter().any(is_there)
}

/// Reads from /proc what perf's records would have said.
pub fn search(table: &mut ProcessTable, time: u64) {
    for pid in table.members.processes() {
        read_process(table, pid, time);
    }
}

pub fn read_process(table: &mut ProcessTable, pid: Pid, time: u64) {
    if !proc::is_running(pid) {
        return;
    }
    if table.is_tracked && table.get(pid).is_some_and(runs_another_program) {
        // A new image's agent may have said hello already.
        let agent = table.process(pid, time).agent.take();
        table.remove_process(pid);
        table.process(pid, time).agent = agent;
    }
    table.process(pid, time).replace_mappings();
    for tid in proc::threads(pid) {
        table.thread(pid, tid, time);
    }
}

fn mark_ended(table: &mut ProcessTable, now: u64) {
    for pid in table.pids() {
        if clock::process_cpu(pid).is_none() {
            table.process(pid, now).ended_at.get_or_insert(now);
        } else if !table.is_tracked {
            let living = proc::threads(pid);
            for (tid, thread) in &mut table.process(pid, now).threads {
                if !living.is_empty() && !living.contains(tid) {
                    thread.ended_at.get_or_insert(now);
                }
            }
            for tid in living {
                table.thread(pid, tid, now);
            }
        }
    }
}

fn forget_ended(table: &mut ProcessTable) {
    let (resumed_at, until) = (table.outage.latest().end, table.until);
    let is_due = |ended_at: Option<u64>| ended_at.is_some_and(|at| at.max(resumed_at) + LINGER < until);
    for pid in table.pids() {
        let process = table.process(pid, until);
        if is_due(process.ended_at) {
            table.remove_process(pid);
            continue;
        }
        process.last_main_track = process.track().clone();
        let ended: Vec<_> = process.threads.extract_if(|_, thread| is_due(thread.ended_at)).collect();
        for (_, thread) in ended {
            table.forget_thread(thread);
        }
    }
}
