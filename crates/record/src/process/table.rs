//! The processes and threads being profiled. Only this module's siblings can change them.

use std::collections::BTreeMap;
use std::sync::Arc;

use ascribe_linux::proc::{self, ThreadFiles};
use ascribe_linux::{Pid, cgroup, clock};
use ascribe_model::{Id, Role, Track};
use rustc_hash::{FxHashMap, FxHashSet};

use super::agentless::Agentless;
use super::executors::{JARS_RECORDER, name_with_executor};
use super::observation::{Cause, Event, Loss, Observation, Observed, Sample};
use super::outage::Outage;
use super::snapshot::ProcessKey;
use super::state::Process;
use super::thread::Thread;
use crate::containers::labels_of_cgroup;
use crate::members::Members;
use crate::module_cache::ModuleCache;
use crate::notes::Notes;
use crate::options::Options;
use crate::setup::Setup;
use crate::stack::{Scope, StackSnapshot};

/// What the write thread must hear of.
#[derive(Default)]
pub struct ProcessChanges {
    pub renamed_tracks: Vec<Track>,
    pub ended_tracks: Vec<Id>,
    pub ended_processes: Vec<ProcessKey>,
    /// Of a new process, by its cgroup.
    pub labels: Vec<(ProcessKey, BTreeMap<String, String>)>,
}

pub struct ProcessTable {
    pub members: Members,
    /// In a cgroup it is the oldest process, or zero while there has been none.
    pub root: Pid,
    /// When sampling began.
    pub began: Option<u64>,
    /// All that happened up to here has been handed on.
    pub until: u64,
    pub outage: Outage,
    pub(super) processes: FxHashMap<Pid, Process>,
    pub(super) modules: Arc<ModuleCache>,
    pub(super) observations: Vec<Observation>,
    pub(super) changes: ProcessChanges,
    pub(super) notes: Notes,
    /// Perf's records report forks, exits and mappings.
    pub(super) is_tracked: bool,
    /// Some process has used the tagging API.
    pub(super) has_tags: bool,
    /// When the current batch began to be decoded.
    pub(super) now: u64,
    /// The processes that have a recorder of their own, and their descendants. Their time would be counted twice.
    pub(super) left_out: FxHashSet<Pid>,
    pub has_left_out: bool,
    agentless: Agentless,
    last_root_track: Option<Arc<Track>>,
    has_older_code: bool,
    host: String,
    boot: String,
    rank: Option<i64>,
}

impl ProcessTable {
    pub fn iter(&self) -> impl Iterator<Item = &Process> {
        self.processes.values().filter(|process| !self.left_out.contains(&process.pid()))
    }

    pub fn get(&self, pid: Pid) -> Option<&Process> {
        self.processes.get(&pid)
    }

    pub fn by_key(&self, key: ProcessKey) -> Option<&Process> {
        self.get(key.pid).filter(|process| process.key() == key)
    }

    pub fn tracks(&self) -> impl Iterator<Item = Id> {
        self.iter().flat_map(|process| process.threads.values()).map(|thread| thread.track.id)
    }

    /// The track for what belongs to no one process.
    pub fn root_track(&self) -> Option<&Arc<Track>> {
        self.get(self.root).map(Process::track).or(self.last_root_track.as_ref())
    }

    /// If so, a warning has said it, and no source need guess why it saw nothing.
    pub fn command_lacks_agent(&self) -> bool {
        self.agentless.includes_command
    }

    pub fn scope_of(&self, thread: &Thread, time: u64) -> Scope {
        Scope { may_be_on_stack: self.has_tags, announced: thread.switches.at(time) }
    }

    pub(super) fn new(options: &Options, setup: &Setup) -> Self {
        Self {
            root: if let Members::Tree(root) = setup.members { root } else { 0 },
            members: setup.members.clone(),
            began: setup.began,
            until: 0,
            outage: Outage::new(options),
            processes: FxHashMap::default(),
            modules: Arc::new(ModuleCache::new()),
            observations: Vec::new(),
            changes: ProcessChanges::default(),
            notes: Notes::default(),
            is_tracked: setup.is_tracked,
            has_tags: false,
            now: clock::monotonic(),
            left_out: FxHashSet::default(),
            has_left_out: false,
            agentless: Agentless::new(options, setup.is_tracked),
            last_root_track: None,
            has_older_code: !options.target.is_launched() && !options.recompile,
            host: proc::host_name(),
            boot: proc::boot_id(),
            rank: options.rank,
        }
    }

    pub(super) fn pids(&self) -> Vec<Pid> {
        self.processes.keys().copied().collect()
    }

    fn new_track(&self, pid: Pid, tid: Pid, process: &str, name: String, time: u64) -> Track {
        Track {
            id: Track::id_of(&self.host, &self.boot, pid.into(), tid.into(), time as i64),
            revision: 0,
            host: self.host.clone(),
            pid: pid.into(),
            tid: tid.into(),
            process: process.into(),
            name,
            role: Role::Application,
            rank: self.rank,
        }
    }

    fn leave_parent_to(&mut self, recorder: Pid) {
        let Some(parent) = proc::stat(recorder).map(|stat| stat.parent).filter(|&parent| parent != self.root) else {
            return;
        };
        // Where our agent was first, the other recorder gives up.
        if self.get(parent).is_none_or(|process| process.agent.is_none()) {
            self.left_out.extend(proc::process_tree(parent));
            self.has_left_out = true;
        }
    }

    /// It takes the place of whatever had its pid.
    pub(super) fn start_process(&mut self, pid: Pid, name: &str, time: u64) -> &mut Process {
        let was_left_out = self.left_out.contains(&pid);
        self.remove_process(pid);
        if was_left_out {
            self.left_out.insert(pid);
        } else if name == JARS_RECORDER {
            self.leave_parent_to(pid);
        }
        if self.members.cgroup().is_some() {
            let labels = cgroup::paths_of(pid).iter().flat_map(|path| labels_of_cgroup(path)).collect();
            self.changes.labels.push((ProcessKey { pid, started_at: time }, labels));
        }
        let main = Thread::new(self.new_track(pid, pid, &name_with_executor(pid, name), name.into(), time), time);
        self.processes.entry(pid).or_insert(Process::new(pid, main, self.modules.clone(), self.is_tracked))
    }

    /// A process that no record has announced is read from /proc.
    pub(super) fn process(&mut self, pid: Pid, time: u64) -> &mut Process {
        if !self.processes.contains_key(&pid) {
            let has_older_code = self.has_older_code;
            let process = self.start_process(pid, &proc::stat(pid).map(|stat| stat.name).unwrap_or_default(), time);
            process.has_older_code = has_older_code;
            process.read_mappings();
        }
        self.processes.get_mut(&pid).expect("it has just been added")
    }

    pub(super) fn start_thread(&mut self, pid: Pid, tid: Pid, name: String, time: u64) {
        let process = self.process(pid, time);
        let (process_name, role) = (process.snapshot.name.clone(), process.runtimes.role_of_thread(&name));
        let track = Track { role, ..self.new_track(pid, tid, &process_name, name, time) };
        if let Some(old) = self.process(pid, time).threads.insert(tid, Thread::new(track, time)) {
            self.forget_thread(old);
        }
    }

    /// The process, which has the thread afterwards. One that no record has announced is read from /proc.
    pub(super) fn process_with(&mut self, pid: Pid, tid: Pid, time: u64) -> &mut Process {
        let process = self.process(pid, time);
        if !process.threads.contains_key(&tid) {
            let name = ThreadFiles { pid, tid }.stat().map_or(process.snapshot.name.to_string(), |stat| stat.name);
            self.start_thread(pid, tid, name, time);
        }
        self.process(pid, time)
    }

    pub(super) fn thread(&mut self, pid: Pid, tid: Pid, time: u64) -> &mut Thread {
        self.process_with(pid, tid, time).threads.get_mut(&tid).expect("it has just been added")
    }

    pub(super) fn forget_thread(&mut self, thread: Thread) {
        self.changes.ended_tracks.push(thread.track.id);
        if thread.has_changed {
            self.changes.renamed_tracks.push(Track::clone(&thread.track));
        }
    }

    pub(super) fn choose_root(&mut self) {
        let is_living = |process: &&Process| process.ended_at.is_none();
        if self.members.cgroup().is_some() && self.get(self.root).filter(is_living).is_none() {
            let oldest = self.iter().filter(is_living).min_by_key(|process| (process.key().started_at, process.pid()));
            self.root = oldest.map_or(self.root, Process::pid);
        }
    }

    /// Hands on the process's end, once.
    pub(super) fn close_process(&mut self, pid: Pid) {
        let Some(process) = self.processes.get_mut(&pid).filter(|process| !process.is_closed) else { return };
        process.is_closed = true;
        if process.agent.is_none() {
            self.agentless.explain(&process.snapshot, pid == self.root, &mut self.notes);
        }
        let ended_at = process.threads.get(&pid).and_then(|main| main.ended_at);
        self.add_process_event(pid, ended_at.unwrap_or_else(clock::monotonic), Event::Ended);
    }

    pub(super) fn remove_process(&mut self, pid: Pid) {
        self.close_process(pid);
        self.left_out.remove(&pid);
        let Some(process) = self.processes.remove(&pid) else { return };
        if pid == self.root {
            self.last_root_track = Some(process.track().clone());
        }
        self.changes.ended_processes.push(process.key());
        for thread in process.threads.into_values() {
            self.forget_thread(thread);
        }
    }

    pub(super) fn add_process_event(&mut self, pid: Pid, time: u64, event: Event) {
        let process = self.process(pid, time);
        let what = Observed::Event { time, track: process.track().clone(), event };
        let process = process.snapshot.clone();
        self.observations.push(Observation { process, what });
    }

    pub(super) fn add_thread_event(&mut self, pid: Pid, tid: Pid, time: u64, event: Event) {
        let what = Observed::Event { time, track: self.thread(pid, tid, time).track.clone(), event };
        self.observations.push(Observation { process: self.processes[&pid].snapshot.clone(), what });
    }

    pub(super) fn add_loss(&mut self, pid: Pid, tid: Option<Pid>, time: u64, kind: Loss, samples: u64, weight: u64) {
        if pid == 0 || self.left_out.contains(&pid) {
            return;
        }
        let event = Event::Lost { kind, samples, weight, during: self.outage.time_of_loss(time) };
        match tid {
            Some(tid) => self.add_thread_event(pid, tid, time, event),
            None => self.add_process_event(pid, time, event),
        }
    }

    pub(super) fn add_sample(
        &mut self,
        (pid, tid): (Pid, Pid),
        time: u64,
        cause: Cause,
        mut stack: StackSnapshot,
        is_from_agent: bool,
    ) {
        if self.left_out.contains(&pid) {
            return;
        }
        let (now, has_tags) = (self.now, self.has_tags);
        self.process_with(pid, tid, time);
        let Some(process) = self.processes.get_mut(&pid) else { return };
        process.prepare_for_sample(time, &mut self.notes);
        let Process { threads, runtimes, snapshot, .. } = process;
        let Some(thread) = threads.get_mut(&tid) else { return };
        thread.count_sample(now, &|name| runtimes.role_of_thread(name));
        stack.scope = Scope { may_be_on_stack: has_tags, announced: thread.switches.at(stack.time) };
        let sample = Sample { time, tid, track: thread.track.clone(), cause, is_from_agent, stack };
        let process = snapshot.clone();
        self.observations.push(Observation { process, what: Observed::Sample(Box::new(sample)) });
    }
}
