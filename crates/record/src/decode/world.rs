//! The processes and threads being profiled, and what the sources may do with them.

use std::sync::Arc;

use ascribe_attach::Channel;
use ascribe_calls::Arena;
use ascribe_linux::proc::{self, ThreadFiles};
use ascribe_linux::{Pid, clock};
use ascribe_model::{Diagnostic, Role, Track};
use ascribe_native::ModuleId;
use rustc_hash::FxHashMap;

use super::agentless::Agentless;
use super::agents::Agent;
use super::outbox::{Entry, Report};
use super::process::Process;
use super::runtime::Runtime;
use super::thread::Thread;
use super::trace::{Copy, Extent, Trace, Tracer};
use crate::start::Setting;
use crate::{Options, Target};

pub(crate) struct World {
    pub root: Pid,
    pub processes: FxHashMap<Pid, Process>,
    pub out: Report,
    /// When sampling began.
    pub began: Option<u64>,
    pub is_over: bool,
    pub(super) tracer: Tracer,
    pub(super) agentless: Agentless,
    options: Options,
    host: String,
    boot: String,
    /// Perf's records report forks, exits and mappings.
    pub(super) is_tracked: bool,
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
            agentless: Agentless::new(&options, setting.is_tracked),
            options,
            host: proc::host_name(),
            boot: proc::boot_id(),
            is_tracked: setting.is_tracked,
        };
        world.out.batch.diagnostics = setting.notes;
        setting.agents.into_iter().for_each(|channel| world.connect(now, channel));
        world
    }

    pub fn pids(&self) -> Vec<Pid> {
        self.processes.keys().copied().collect()
    }

    /// A process that no record has announced is read from /proc.
    pub(super) fn process(&mut self, pid: Pid, time: u64) -> &mut Process {
        self.processes.entry(pid).or_insert_with(|| {
            let mut process = Process::new(pid, proc::stat(pid).map(|stat| stat.name).unwrap_or_default(), time);
            process.has_older_code = matches!(self.options.target, Target::Attach(_)) && !self.options.recompile;
            process.read_mappings();
            process
        })
    }

    pub(super) fn add_thread(&mut self, pid: Pid, tid: Pid, name: String, time: u64) -> &mut Thread {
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

    pub(super) fn retire(&mut self, thread: Thread) {
        if thread.is_announced {
            self.out.ended_tracks.push(thread.track.id);
            self.out.batch.tracks.extend(thread.has_changed.then_some(thread.track));
        }
    }

    pub(super) fn is_attached(&self) -> bool {
        matches!(self.options.target, Target::Attach(_))
    }

    pub(super) fn samples_allocation(&self) -> bool {
        self.options.has(&crate::SourceKind::Alloc)
    }

    pub(super) fn remove_process(&mut self, pid: Pid) {
        self.close_heap(pid, clock::monotonic());
        self.explain_missing_agent(pid);
        let Some(mut process) = self.processes.remove(&pid) else { return };
        self.tracer.collect_definitions(&mut process, &mut self.out);
        self.out.ended_processes.extend(process.has_jit_map.then_some(pid));
        process.threads.into_values().for_each(|thread| self.retire(thread));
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

    /// When a JVM was last seen to have unloaded classes.
    pub(super) fn unloaded_classes_at(&mut self) -> u64 {
        self.processes.values_mut().filter_map(|it| Some(it.jvm()?.0.unloaded_classes_at())).max().unwrap_or(0)
    }

    /// Returns whether any agent has yet to answer.
    pub(super) fn ask_agents_to_finish(&mut self) -> bool {
        let running = self.processes.values_mut().filter(|process| proc::is_running(process.pid));
        let unfinished = running.filter_map(|process| process.agent.as_mut()).filter(|agent| !agent.has_finished);
        unfinished.map(|agent| agent.channel.finish()).count() > 0
    }

    /// Where the processes that still run, or ended a moment ago, count their calls.
    pub fn arenas(&self) -> Vec<(Pid, Arc<Arena>)> {
        let arena = |process: &Process| Some((process.pid, process.agent.as_ref()?.channel.arena()?.clone()));
        self.processes.values().filter_map(arena).collect()
    }

    /// Our id of the thread that a process calls `inner`.
    pub fn outer_id(&mut self, pid: Pid, inner: Pid) -> Pid {
        self.processes.get_mut(&pid).map_or(inner, |process| process.outer_id(inner))
    }

    /// The module that holds an address of code, and the address within it.
    pub fn locate(&mut self, pid: Pid, address: u64) -> Option<(ModuleId, u64)> {
        let (process, mut modules) = (self.processes.get_mut(&pid)?, self.tracer.modules.of(pid));
        let (module, bias) = process.space.module_at(address, &mut modules)?;
        Some((module.id, address.wrapping_sub(*bias)))
    }

    /// Reads a process's mappings now, where perf's records of them may still be on their way.
    pub fn refresh_mappings(&mut self, pid: Pid) {
        if let Some(process) = self.processes.get_mut(&pid) {
            proc::mappings(pid).into_iter().flatten().filter(|it| it.executable).for_each(|it| process.map(it));
        }
    }

    /// Walks a copy of a thread's stack.
    pub fn trace(&mut self, pid: Pid, tid: Pid, copy: Copy, kernel: Vec<u64>) -> (Arc<Trace>, Extent) {
        let time = copy.time;
        let java_scope = self.thread(pid, tid, time).switches.at(time);
        let process = self.processes.get_mut(&pid).expect("its thread was just found");
        let (mut trace, extent) = self.tracer.trace(process, copy, kernel, &mut self.out);
        trace.tag = trace.tag.or(java_scope);
        let is_in_jvm = process.has_jvm();
        let (trace, thread) = (Arc::new(trace), self.thread(pid, tid, time));
        thread.last_trace = Some(trace.clone());
        thread.count_sample(clock::monotonic(), is_in_jvm);
        (trace, extent)
    }

    /// The track of a thread that is about to get an event.
    pub(super) fn announce(&mut self, pid: Pid, tid: Pid, time: u64) -> &Track {
        let thread = self.thread(pid, tid, time);
        let new = (!thread.is_announced).then(|| thread.track.clone());
        thread.has_changed &= thread.is_announced;
        thread.is_announced = true;
        self.out.batch.tracks.extend(new);
        &self.thread(pid, tid, time).track
    }

    pub fn emit(&mut self, pid: Pid, tid: Pid, entry: Entry) {
        let id = self.announce(pid, tid, entry.time).id;
        self.out.entries.push((id, entry));
    }

    /// For a thread that may have ended since `track` was copied from it.
    pub fn emit_on(&mut self, track: Track, entry: Entry) {
        self.out.entries.push((track.id, entry));
        self.out.batch.tracks.push(track);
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
