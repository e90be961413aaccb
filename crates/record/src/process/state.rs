//! One program in one process: an `exec` starts another.

use std::ops::Range;
use std::sync::Arc;

use ascribe_linux::memory::ProcessMemory;
use ascribe_linux::proc::{self, Mapping, ThreadFiles};
use ascribe_linux::{Pid, clock};
use ascribe_model::Track;
use ascribe_native::{AddressSpace, Region};
use rustc_hash::FxHashMap;

use super::agent::Agent;
use super::runtimes::Runtimes;
use super::snapshot::{ProcessKey, ProcessSnapshot};
use super::thread::Thread;
use super::unmapping::UnloadedCode;
use crate::memory::LiveMemory;
use crate::module_cache::{ModuleCache, region_of};
use crate::notes::Notes;
use crate::runtime::{ChainSource, Clue, Target};
use crate::thread_ids::ThreadIds;
use crate::time::{RateLimiter, SECOND};

const PAGE: u64 = 4096;

pub struct Process {
    pub snapshot: Arc<ProcessSnapshot>,
    pub ended_at: Option<u64>,
    pub threads: FxHashMap<Pid, Thread>,
    pub agent: Option<Agent>,
    /// The main thread's, for when that has ended.
    pub(super) last_main_track: Arc<Track>,
    pub(super) runtimes: Runtimes,
    pub(super) thread_ids: ThreadIds,
    pub(super) unloaded: UnloadedCode,
    /// When a record last put other code in a file's place.
    pub(super) replaced_at: u64,
    pub has_older_code: bool,
    pub(super) has_new_samples: bool,
    /// Its end has been handed on.
    pub(super) is_closed: bool,
    /// Perf's records report its mappings.
    is_tracked: bool,
    reading_mappings: RateLimiter,
    listed_threads_at: u64,
}

fn target<'a>(snapshot: &'a ProcessSnapshot, thread_ids: &'a mut ThreadIds, has_older_code: bool) -> Target<'a> {
    let ProcessSnapshot { key, memory, space, modules, .. } = snapshot;
    Target {
        pid: key.pid,
        memory: *memory,
        space,
        modules,
        thread_ids,
        has_older_code,
        chain_source: snapshot.chain_source,
    }
}

impl Process {
    pub(super) fn new(pid: Pid, main: Thread, modules: Arc<ModuleCache>, is_tracked: bool) -> Self {
        let snapshot = ProcessSnapshot {
            key: ProcessKey { pid, started_at: main.started_at },
            name: main.track.process.as_str().into(),
            track: main.track.clone(),
            memory: LiveMemory(ProcessMemory::new(pid)),
            space: Arc::default(),
            tagged_code: Arc::default(),
            runtimes: Vec::new(),
            properties: Default::default(),
            has_unreadable_runtime: false,
            chain_source: ChainSource::NotYet,
            modules,
            lifetime: Arc::default(),
        };
        Self {
            snapshot: Arc::new(snapshot),
            ended_at: None,
            last_main_track: main.track.clone(),
            unloaded: UnloadedCode::new(main.started_at),
            threads: FxHashMap::from_iter([(pid, main)]),
            agent: None,
            runtimes: Runtimes::default(),
            thread_ids: ThreadIds::new(pid),
            replaced_at: 0,
            has_older_code: false,
            has_new_samples: false,
            is_closed: false,
            is_tracked,
            reading_mappings: RateLimiter::default(),
            listed_threads_at: 0,
        }
    }

    pub fn key(&self) -> ProcessKey {
        self.snapshot.key
    }

    pub fn pid(&self) -> Pid {
        self.snapshot.key.pid
    }

    /// The track for what belongs to no one thread.
    pub fn track(&self) -> &Arc<Track> {
        self.threads.get(&self.pid()).map_or(&self.last_main_track, |main| &main.track)
    }

    pub fn living_threads(&self) -> impl Iterator<Item = (Pid, &Thread)> {
        self.threads.iter().filter(|(_, thread)| thread.ended_at.is_none()).map(|(&tid, thread)| (tid, thread))
    }

    pub(super) fn change(&mut self) -> &mut ProcessSnapshot {
        Arc::make_mut(&mut self.snapshot)
    }

    fn change_space(&mut self) -> &mut AddressSpace {
        Arc::make_mut(&mut self.change().space)
    }

    fn add_region(&mut self, region: Region) {
        self.runtimes.consider(Clue::Mapped(&region));
        if self.runtimes.needs_update {
            self.publish_runtimes();
        }
        self.unloaded.note_mapped(&region);
        self.change_space().map(region);
    }

    pub(super) fn inherit(&mut self, parent: &ProcessSnapshot, runtimes: Runtimes) {
        let snapshot = self.change();
        snapshot.space = parent.space.clone();
        snapshot.tagged_code = parent.tagged_code.clone();
        snapshot.chain_source = parent.chain_source;
        self.runtimes = runtimes;
        self.publish_runtimes();
    }

    /// Looks for runtimes in the program, and in the libraries that samples have lain in.
    pub(super) fn examine_modules(&mut self, time: u64) {
        let program = self.snapshot.executable(time).map(|program| program.id);
        for (region, module) in self.snapshot.space.loaded() {
            if self.runtimes.examined.insert(module.id)
                && let Some(bias) = module.bias(region.start, region.file_offset)
            {
                let is_program = program == Some(module.id);
                self.runtimes.consider(Clue::Running { module, start: region.start, bias, is_program });
            }
        }
    }

    /// Has the snapshot know all that can be known before a walk.
    pub(super) fn prepare_for_sample(&mut self, time: u64, notes: &mut Notes) {
        self.has_new_samples = true;
        if self.runtimes.examined.is_empty() {
            self.examine_modules(time);
        }
        if self.runtimes.needs_update {
            self.update_runtimes(false, notes);
        }
    }

    /// For perf's record. A file may be another than before, though its path, inode and address are the same.
    pub(super) fn map(&mut self, mapping: Mapping, time: u64) {
        let region = region_of(mapping);
        if self.snapshot.space.overlapping(region.start..region.end).any(|old| old.inode != 0) {
            self.replaced_at = time;
        }
        if region.inode != 0 || !self.snapshot.space.has(&region) {
            self.add_region(region);
        }
    }

    /// For the agent's word, where there are no perf events. The next sample there has /proc read again.
    pub(super) fn unload(&mut self, code: Range<u64>) {
        self.unmap(code.start / PAGE * PAGE..code.end.checked_next_multiple_of(PAGE).unwrap_or(u64::MAX));
        self.reading_mappings = RateLimiter::default();
    }

    pub(super) fn unmap(&mut self, range: Range<u64>) {
        self.change_space().unmap(range);
    }

    fn add_mappings(&mut self, mappings: Vec<Mapping>, replaces_files: bool) {
        for region in mappings.into_iter().filter(|mapping| mapping.executable).map(region_of) {
            let space = &self.snapshot.space;
            let is_free = region.inode == 0 || space.overlapping(region.start..region.end).next().is_none();
            if (replaces_files || is_free) && !space.has(&region) {
                self.add_region(region);
            }
        }
    }

    /// Takes what /proc shows now for the truth.
    pub(super) fn replace_mappings(&mut self) {
        self.add_mappings(proc::mappings(self.pid()).unwrap_or_default(), true);
    }

    /// Reads /proc, unless it was read a moment ago. It is ahead of the samples, so where perf's records will say when
    /// code was replaced, it only fills gaps.
    pub(super) fn read_mappings(&mut self) {
        let pid = self.pid();
        match self.reading_mappings.run(|| proc::mappings(pid)) {
            Some(Ok(mappings)) => self.add_mappings(mappings, !self.is_tracked),
            Some(Err(error)) => tracing::debug!(pid, "cannot read the mappings: {error}"),
            None => {}
        }
    }

    /// The memory is read through a thread, and another must do once that has ended.
    pub(super) fn keep_memory_readable(&mut self) {
        let reader = self.threads.get(&self.snapshot.memory.0.thread());
        let needs_another =
            reader.is_none_or(|thread| thread.ended_at.is_some() && self.living_threads().next().is_some());
        if needs_another || !self.is_tracked {
            self.change().memory = LiveMemory(ProcessMemory::new(self.pid()));
        }
    }

    fn publish_runtimes(&mut self) {
        if self.runtimes.is_empty() {
            return;
        }
        let snapshot = Arc::make_mut(&mut self.snapshot);
        snapshot.runtimes = self.runtimes.snapshots();
        snapshot.properties = self.runtimes.properties();
        snapshot.has_unreadable_runtime = self.runtimes.is_any_unreadable(&snapshot.runtimes);
    }

    pub(super) fn update_runtimes(&mut self, have_started: bool, notes: &mut Notes) {
        let mut target = target(&self.snapshot, &mut self.thread_ids, self.has_older_code);
        for runtime in self.runtimes.iter_mut() {
            runtime.update(&mut target, have_started, notes);
        }
        self.runtimes.needs_update = false;
        self.publish_runtimes();
    }

    /// For the stacks of blocked threads. A native thread may join a runtime at any time, but most do as they start.
    pub(super) fn list_runtime_threads(&mut self, now: u64) {
        let has_young_thread = || self.living_threads().any(|(_, thread)| now < thread.started_at + SECOND);
        if self.runtimes.is_empty() || now < self.listed_threads_at + SECOND && !has_young_thread() {
            return;
        }
        self.listed_threads_at = now;
        let mut target = target(&self.snapshot, &mut self.thread_ids, self.has_older_code);
        for runtime in self.runtimes.iter_mut() {
            runtime.list_threads(&mut target);
        }
        self.publish_runtimes();
    }

    /// Looks up the names of the threads that have been seen since they were last looked up.
    pub(super) fn name_threads(&mut self, shows_waits: bool, is_last_chance: bool) {
        let now = clock::monotonic();
        let mut target = target(&self.snapshot, &mut self.thread_ids, self.has_older_code);
        for (&tid, thread) in &mut self.threads {
            if !thread.needs_name(shows_waits) || now < thread.next_naming() && !is_last_chance {
                continue;
            }
            if !self.is_tracked
                && let Some(stat) = (ThreadFiles { pid: target.pid, tid }).stat()
            {
                thread.set_kernel_name(&stat.name, &|name| self.runtimes.role_of_thread(name));
            }
            thread.named_at = now;
            if !thread.may_have_longer_name() {
                continue;
            }
            let name = self.runtimes.iter_mut().find_map(|it| it.thread_name(&mut target, tid));
            if let Some(name) = name {
                thread.set_whole_name(&name, &|name| self.runtimes.role_of_thread(name));
            }
        }
    }

    pub(super) fn has_ended(&self, until: u64) -> bool {
        self.ended_at.is_some_and(|at| at < until)
            || self.living_threads().next().is_none() && !proc::is_running(self.pid())
    }
}
