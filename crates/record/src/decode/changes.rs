//! Follows forks, execs, exits, names and mappings by perf's records of them.

use ascribe_linux::Pid;
use ascribe_linux::perf::Record;

use super::process::Process;
use super::world::World;

impl World {
    fn start_process(&mut self, process: Process) {
        let (pid, name, time) = (process.pid, process.name.clone(), process.started_at);
        self.remove_process(pid);
        self.processes.insert(pid, process);
        self.add_thread(pid, pid, name, time);
    }

    fn fork(&mut self, time: u64, (pid, tid): (Pid, Pid), (parent_pid, parent_tid): (Pid, Pid)) {
        let name = self.thread(parent_pid, parent_tid, time).kernel_name.clone();
        if pid != parent_pid {
            let mut child = Process::new(pid, name, time);
            let parent = self.process(parent_pid, time);
            (child.space, child.tagged_code) = (parent.space.for_child(), parent.tagged_code.clone());
            child.heap = parent.heap.for_child(time);
            self.start_process(child);
        } else if self.process(pid, time).threads.get(&tid).is_none_or(|known| known.ended_at.is_some()) {
            self.add_thread(pid, tid, name, time);
        }
    }

    /// Returns the thread whose stack is gone, if any.
    pub(super) fn apply(&mut self, time: u64, change: Record) -> Option<Pid> {
        match change {
            Record::Mapped { pid, mapping } => self.process(pid, time).map(mapping),
            Record::Forked { pid, tid, parent_pid, parent_tid } => {
                self.fork(time, (pid, tid), (parent_pid, parent_tid))
            }
            Record::Named { pid, name, by_exec: true, .. } => {
                self.start_process(Process::new(pid, name, time));
                return Some(pid);
            }
            Record::Named { pid, tid, name, .. } => {
                let is_in_jvm = self.process(pid, time).has_jvm();
                self.thread(pid, tid, time).set_kernel_name(&name, is_in_jvm);
            }
            Record::Exited { pid, tid } => {
                self.processes.get_mut(&pid)?.threads.get_mut(&tid)?.ended_at = Some(time);
                return Some(tid);
            }
            Record::Sample(_) | Record::Lost { .. } | Record::Throttled => {}
        }
        None
    }
}
