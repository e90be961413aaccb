//! The processes and threads being profiled, kept up to date from perf's records or, without those, from /proc.

use std::sync::Arc;

use ascribe_attach::Channel;
use ascribe_linux::perf::Record;
use ascribe_linux::proc::{self, ThreadFiles};
use ascribe_linux::{Pid, clock};
use ascribe_model::{Diagnostic, Role, Track};
use rustc_hash::FxHashMap;

use super::agents::Agent;
use super::outbox::{Entry, Report};
use super::process::{Pace, Process};
use super::runtime::Runtime;
use super::thread::Thread;
use super::trace::{Copy, Extent, Trace, Tracer};
use crate::start::Setting;
use crate::{MILLISECOND, Options, SECOND, Target};

/// What has ended is kept this long, for the agent's records and for the sources' last look.
const LINGER: u64 = 500 * MILLISECOND;
const CENSUS_EVERY: u64 = SECOND;
const UNTRACKED_CENSUS_EVERY: u64 = 50 * MILLISECOND;
const RENAME_EVERY: u64 = SECOND;

pub(crate) struct World {
    pub root: Pid,
    pub processes: FxHashMap<Pid, Process>,
    pub out: Report,
    /// When sampling began.
    pub began: Option<u64>,
    pub is_over: bool,
    pub(super) tracer: Tracer,
    options: Options,
    host: String,
    boot: String,
    is_tracked: bool,
    /// Records of forks and mappings may have been missed.
    needs_search: bool,
    search_pace: Pace,
    census_pace: Pace,
    next_census: u64,
}

impl World {
    pub fn new(options: Options, setting: Setting) -> Self {
        let now = clock::monotonic();
        let mut world = Self {
            root: setting.root,
            processes: FxHashMap::default(),
            out: Report::default(),
            began: setting.began,
            is_over: false,
            tracer: Tracer::new(&options),
            options,
            host: proc::host_name(),
            boot: proc::boot_id(),
            is_tracked: setting.is_tracked,
            needs_search: false,
            search_pace: Pace::default(),
            census_pace: Pace::default(),
            next_census: 0,
        };
        world.out.batch.diagnostics = setting.notes;
        setting.agents.into_iter().for_each(|channel| world.connect(now, channel));
        world
    }

    pub fn pids(&self) -> Vec<Pid> {
        self.processes.keys().copied().collect()
    }

    /// A process that no record has announced is read from /proc.
    fn process(&mut self, pid: Pid, time: u64) -> &mut Process {
        self.processes.entry(pid).or_insert_with(|| {
            let mut process = Process::new(pid, proc::stat(pid).map(|stat| stat.name).unwrap_or_default(), time);
            process.has_older_code = matches!(self.options.target, Target::Attach(_)) && !self.options.recompile;
            process.read_mappings();
            process
        })
    }

    fn add_thread(&mut self, pid: Pid, tid: Pid, name: String, time: u64) -> &mut Thread {
        let id = Track::id_of(&self.host, &self.boot, pid.into(), tid.into(), time as i64);
        let (host, rank) = (self.host.clone(), self.options.rank);
        if let Some(old) = self.process(pid, time).threads.remove(&tid) {
            self.retire(old);
        }
        let process = self.process(pid, time);
        let (pid, role) = (pid.into(), Role::Application);
        let track = Track {
            id,
            revision: 0,
            host,
            pid,
            tid: tid.into(),
            process: process.name.clone(),
            name: name.clone(),
            role,
            rank,
        };
        let mut thread = Thread::new(track, time);
        thread.rename(&name, process.has_jvm());
        process.threads.entry(tid).or_insert(thread)
    }

    pub fn thread(&mut self, pid: Pid, tid: Pid, time: u64) -> &mut Thread {
        if self.process(pid, time).threads.contains_key(&tid) {
            return self.process(pid, time).threads.get_mut(&tid).expect("it was just found");
        }
        let name =
            ThreadFiles { pid, tid }.stat().map_or_else(|| self.process(pid, time).name.clone(), |stat| stat.name);
        self.add_thread(pid, tid, name, time)
    }

    fn retire(&mut self, thread: Thread) {
        if thread.is_announced {
            self.out.ended_tracks.push(thread.track.id);
            self.out.batch.tracks.extend(thread.has_changed.then_some(thread.track));
        }
    }

    fn remove_process(&mut self, pid: Pid) {
        let Some(mut process) = self.processes.remove(&pid) else { return };
        self.tracer.collect_definitions(&mut process, &mut self.out);
        self.out.ended_processes.extend(process.has_jit_map.then_some(pid));
        process.threads.into_values().for_each(|thread| self.retire(thread));
    }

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
            child.space = self.process(parent_pid, time).space.for_child();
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

    pub(super) fn connect(&mut self, time: u64, channel: Channel) {
        let pid = channel.pid();
        // Without perf's records, a second agent is how an `exec` shows.
        if !self.is_tracked || self.began.is_none() {
            self.remove_process(pid);
        }
        channel.set_sampling(self.began.is_some() || self.options.delay.is_zero());
        self.process(pid, time).agent = Some(Agent::new(channel));
    }

    pub(super) fn begin(&mut self, time: u64) {
        self.began = Some(time);
        self.search(time);
        self.processes
            .values()
            .filter_map(|process| process.agent.as_ref())
            .for_each(|agent| agent.channel.set_sampling(true));
    }

    pub(super) fn distrust_tracking(&mut self) {
        self.needs_search = true;
    }

    /// Reads from /proc what perf's records would have said.
    fn search(&mut self, time: u64) {
        for pid in proc::process_tree(self.root).into_iter().filter(|&pid| proc::is_running(pid)) {
            self.process(pid, time).read_mappings();
            for tid in proc::threads(pid) {
                self.thread(pid, tid, time);
            }
        }
    }

    fn take_census(&mut self, now: u64) {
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

    /// Looks up the whole names of the threads that have been seen since they were last looked up.
    pub(super) fn name_threads(&mut self, pid: Pid, is_last_chance: bool) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let (now, is_in_jvm) = (clock::monotonic(), process.has_jvm());
        let is_due = |thread: &Thread| {
            let interval =
                if is_last_chance { 0 } else { (thread.named_at.saturating_sub(thread.started_at)).min(RENAME_EVERY) };
            thread.ended_at.is_none() && thread.sampled_at > thread.named_at && now >= thread.named_at + interval
        };
        let due: Vec<Pid> = process.threads.iter().filter(|(_, thread)| is_due(thread)).map(|(&tid, _)| tid).collect();
        for tid in due {
            let kernel_name = (!self.is_tracked).then(|| ThreadFiles { pid, tid }.stat()).flatten();
            let Some(thread) = process.threads.get_mut(&tid) else { continue };
            kernel_name.into_iter().for_each(|stat| thread.set_kernel_name(&stat.name, is_in_jvm));
            thread.named_at = now;
            if is_in_jvm && thread.may_have_longer_name() {
                let name = process
                    .java_thread(tid)
                    .zip(process.jvm())
                    .and_then(|(java, (jvm, memory))| jvm.thread_name(memory, java));
                process
                    .threads
                    .get_mut(&tid)
                    .zip(name)
                    .into_iter()
                    .for_each(|(thread, name)| thread.set_java_name(&name));
            }
        }
    }

    pub(super) fn begin_batch(&mut self) {
        let (now, mut notes) = (clock::monotonic(), Vec::new());
        for process in self.processes.values_mut().filter(|process| process.ended_at.is_none()) {
            match &mut process.runtime {
                Runtime::Hotspot(jvm) => jvm.begin_batch(&process.memory, now),
                _ => _ = process.open_jvm(&mut self.tracer.modules, &mut notes, false),
            }
        }
        notes.into_iter().for_each(|note| self.out.note(note));
    }

    pub(super) fn keep_house(&mut self, until: u64) {
        self.pids().into_iter().for_each(|pid| self.name_threads(pid, false));
        if until < self.next_census || self.began.is_none() {
            return;
        }
        self.next_census = until + if self.is_tracked { CENSUS_EVERY } else { UNTRACKED_CENSUS_EVERY };
        let (now, mut paces) = (clock::monotonic(), [&mut self.census_pace, &mut self.search_pace].map(std::mem::take));
        paces[0].run(|| self.take_census(now));
        if self.needs_search || !self.is_tracked {
            self.needs_search = paces[1].run(|| self.search(now)).is_none();
        }
        [self.census_pace, self.search_pace] = paces;
        self.bury(until);
    }

    /// Returns whether any agent has yet to answer.
    pub(super) fn ask_agents_to_finish(&mut self) -> bool {
        let running = self.processes.values_mut().filter(|process| proc::is_running(process.pid));
        let unfinished = running.filter_map(|process| process.agent.as_mut()).filter(|agent| !agent.has_finished);
        unfinished.map(|agent| agent.channel.finish()).count() > 0
    }

    /// Walks a copy of a thread's stack.
    pub fn trace(&mut self, pid: Pid, tid: Pid, copy: Copy, kernel: Vec<u64>) -> (Arc<Trace>, Extent) {
        let time = copy.time;
        self.thread(pid, tid, time);
        let process = self.processes.get_mut(&pid).expect("its thread was just found");
        let (trace, extent) = self.tracer.trace(process, copy, kernel, &mut self.out);
        let is_in_jvm = process.has_jvm();
        let (trace, thread) = (Arc::new(trace), self.thread(pid, tid, time));
        thread.last_trace = Some(trace.clone());
        thread.count_sample(clock::monotonic(), is_in_jvm);
        (trace, extent)
    }

    pub fn emit(&mut self, pid: Pid, tid: Pid, entry: Entry) {
        let thread = self.thread(pid, tid, entry.time);
        let (id, track) = (thread.track.id, (!thread.is_announced).then(|| thread.track.clone()));
        thread.has_changed &= thread.is_announced;
        thread.is_announced = true;
        self.out.batch.tracks.extend(track);
        self.out.entries.push((id, entry));
    }

    pub fn warn(&mut self, code: &str, message: &str) {
        self.out.note(Diagnostic::warning(code, message));
    }

    pub(super) fn take_report(&mut self) -> Report {
        for process in self.processes.values_mut() {
            self.tracer.collect_definitions(process, &mut self.out);
            let changed = process.threads.values_mut().filter(|thread| thread.is_announced && thread.has_changed);
            for thread in changed {
                thread.has_changed = false;
                self.out.batch.tracks.push(thread.track.clone());
            }
        }
        self.out.modules.append(&mut self.tracer.modules.new);
        std::mem::take(&mut self.out)
    }
}
