//! Threads' whole names, which only the JVM knows.

use ascribe_linux::proc::ThreadFiles;
use ascribe_linux::{Pid, clock};

use super::process::Process;
use super::thread::Thread;
use crate::SECOND;

/// A young thread is looked at sooner, since that is when it gets its name.
const RENAME_EVERY: u64 = SECOND;

impl Process {
    fn name_thread(&mut self, tid: Pid, is_tracked: bool, now: u64) -> Option<()> {
        let (is_in_jvm, thread) = (self.has_jvm(), self.threads.get_mut(&tid)?);
        if !is_tracked && let Some(stat) = (ThreadFiles { pid: self.pid, tid }).stat() {
            thread.set_kernel_name(&stat.name, is_in_jvm);
        }
        thread.named_at = now;
        if is_in_jvm && thread.may_have_longer_name() {
            let java = self.java_thread(tid)?;
            let name = self.jvm().and_then(|(jvm, memory)| jvm.thread_name(memory, java))?;
            self.threads.get_mut(&tid)?.set_java_name(&name);
        }
        Some(())
    }

    /// Looks up the threads that have been seen since they were last looked up.
    pub(super) fn name_threads(&mut self, is_tracked: bool, is_last_chance: bool) {
        let now = clock::monotonic();
        let is_due = |thread: &Thread| {
            let interval = thread.named_at.saturating_sub(thread.started_at).min(RENAME_EVERY);
            thread.ended_at.is_none()
                && thread.sampled_at > thread.named_at
                && (is_last_chance || now >= thread.named_at + interval)
        };
        let due: Vec<Pid> = self.threads.iter().filter(|(_, thread)| is_due(thread)).map(|(&tid, _)| tid).collect();
        for tid in due {
            self.name_thread(tid, is_tracked, now);
        }
    }
}
