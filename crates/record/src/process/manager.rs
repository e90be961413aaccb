//! Applies each batch to the table, in the order of time.

use std::sync::Arc;

use ascribe_attach::tags::{TagFact, TagMessage};
use ascribe_attach::{self as attach, Channel};
use ascribe_linux::{Pid, clock, perf, proc};
use ascribe_model::Track;
use ascribe_native::Failure;

use super::agent::Agent;
use super::late_agents::LateAgents;
use super::observation::{Loss, Observation};
use super::scanner::{self, ProcScanner};
use super::snapshot::{ProcessKey, ProcessSnapshot};
use super::table::{ProcessChanges, ProcessTable};
use super::unmapping::SOONEST_CHECK;
use super::{agent_records, arena_threads, perf_records};
use crate::capture::Input;
use crate::module_cache::{ModuleCache, Replacement};
use crate::notes::Notes;
use crate::options::{Options, SourceKind};
use crate::runtime::ChainSource;
use crate::setup::Setup;
use crate::time::Timer;

/// A service's agent sends a few stacks all the time, which are far from filling its ring.
const CALM_BYTES_AT_A_LOW_RATE: usize = 512 << 10;

pub enum Item {
    Input(Input),
    Agent(Pid, attach::Record),
}

impl Item {
    fn replacement(&self, time: u64) -> Option<Replacement> {
        let (&pid, addresses) = match self {
            Self::Input(Input::Change(perf::Record::Mapped { pid, mapping })) => (pid, mapping.start..mapping.end),
            Self::Input(Input::Change(perf::Record::Named { pid, by_exec: true, .. })) => (pid, 0..u64::MAX),
            Self::Agent(pid, attach::Record::Unloaded { start, end, .. }) => (pid, *start..*end),
            _ => return None,
        };
        Some(Replacement { pid, time, addresses })
    }

    /// Whether the observations so far should be done with first. A failed walk may have /proc read again only until
    /// code is unloaded, and a snapshot's map of tagged code is too large to copy for each change.
    pub fn needs_flush(&self) -> bool {
        use attach::Record::{Tag, Unloaded};
        matches!(self, Self::Agent(_, Unloaded { .. } | Tag(TagMessage { fact: TagFact::Code { .. }, .. })))
    }
}

pub struct ProcessManager {
    table: ProcessTable,
    scanner: ProcScanner,
    late_agents: LateAgents,
    unloading_checks: Timer,
    is_delayed: bool,
    shows_waits: bool,
    counts_calls: bool,
    /// Only the agents' last words are still wanted.
    is_over: bool,
    /// The bytes of stack that agents have sent in this batch.
    agent_bytes: usize,
    /// More than this in one batch calls for prompt polls.
    calm_agent_bytes: usize,
    agent_copied_at: u64,
}

impl ProcessManager {
    pub fn new(options: &Options, setup: &mut Setup) -> Self {
        let mut manager = Self {
            table: ProcessTable::new(options, setup),
            scanner: ProcScanner::default(),
            late_agents: LateAgents::new(options, &setup.agent_config),
            unloading_checks: Timer::new(SOONEST_CHECK),
            is_delayed: !options.delay.is_zero(),
            shows_waits: options.has(&SourceKind::Wall),
            counts_calls: options.has(&SourceKind::Calls),
            is_over: false,
            agent_bytes: 0,
            calm_agent_bytes: if options.is_low_rate() { CALM_BYTES_AT_A_LOW_RATE } else { 0 },
            agent_copied_at: 0,
        };
        for note in setup.notes.drain(..) {
            manager.table.notes.add(note);
        }
        for channel in setup.agents.drain(..) {
            manager.connect(clock::monotonic(), channel);
        }
        manager
    }

    pub fn table(&self) -> &ProcessTable {
        &self.table
    }

    pub fn modules(&self) -> &ModuleCache {
        &self.table.modules
    }

    fn connect(&mut self, time: u64, channel: Channel) {
        let (table, pid) = (&mut self.table, channel.pid());
        // Without perf's records, a second agent is how an `exec` shows.
        if !table.is_tracked || table.began.is_none() {
            table.remove_process(pid);
        }
        channel.set_sampling(table.began.is_some() || !self.is_delayed);
        table.process(pid, time).agent = Some(Agent::new(channel));
    }

    fn begin_sampling(&mut self, time: u64) {
        self.table.began = Some(time);
        scanner::search(&mut self.table, time);
        for agent in self.table.iter().filter_map(|process| process.agent.as_ref()) {
            agent.channel.set_sampling(true);
        }
    }

    /// Returns the batch's inputs and the agents' records, in the order in which to [`apply`](Self::apply) them.
    pub fn begin_batch(&mut self, inputs: Vec<(u64, Input)>, until: u64) -> Vec<(u64, Item)> {
        self.agent_bytes = 0;
        let table = &mut self.table;
        table.outage.note_awake(clock::monotonic());
        if !self.is_over {
            self.late_agents.poll(table);
        }
        let mut items = Vec::with_capacity(inputs.len());
        agent_records::drain(table, until, |time, pid, record| items.push((time, Item::Agent(pid, record))));
        let has_agent_records = !items.is_empty();
        items.extend(inputs.into_iter().map(|(time, input)| (time, Item::Input(input))));
        if has_agent_records {
            items.sort_by_key(|(time, _)| *time);
        }

        table.now = clock::monotonic();
        table.modules.set_replacements(items.iter().filter_map(|(time, item)| item.replacement(*time)).collect());
        for process in table.processes.values_mut().filter(|process| process.ended_at.is_none()) {
            process.keep_memory_readable();
            process.update_runtimes(false, &mut table.notes);
        }
        items
    }

    pub fn apply(&mut self, time: u64, item: Item) {
        let table = &mut self.table;
        match item {
            Item::Input(Input::Began) => self.begin_sampling(time),
            Item::Input(Input::Sample(measure, sample)) => perf_records::add_sample(table, time, measure, sample),
            Item::Input(Input::Change(change)) => perf_records::apply_change(table, time, change),
            Item::Input(Input::Lost { thread, count, measure, weight }) => {
                table.notes.count_lost(count);
                // A full ring may have lost records of forks and mappings too.
                self.scanner.needs_search |= thread.is_none();
                let (pid, tid) = thread.unzip();
                table.add_loss(pid.unwrap_or(table.root), tid, time, Loss::Of(measure), count, weight);
            }
            Item::Input(Input::Missed) => scanner::search(table, time),
            Item::Input(Input::Entered(pid)) => scanner::read_process(table, pid, time),
            Item::Input(Input::Agent(channel)) => self.connect(time, channel),
            Item::Input(Input::Note(note)) => table.notes.add(note),
            Item::Agent(_, attach::Record::Cpu { .. }) if self.is_over => {}
            Item::Agent(pid, record) => {
                if let Some(capture) = agent_records::capture_of(&record) {
                    self.agent_bytes += capture.stack.len();
                    if self.agent_bytes >= self.calm_agent_bytes {
                        self.agent_copied_at = table.now;
                    }
                }
                agent_records::apply(table, pid, record);
            }
        }
    }

    pub fn take_observations(&mut self) -> Vec<Observation> {
        std::mem::take(&mut self.table.observations)
    }

    /// Looks for what a walk at `time` has missed. Returns a better snapshot to walk it with, if there is one.
    pub fn refresh(&mut self, used: &ProcessSnapshot, time: u64, failure: Failure) -> Option<Arc<ProcessSnapshot>> {
        let process = self.table.processes.get_mut(&used.key.pid).filter(|process| process.key() == used.key)?;
        let is_code_unchanged = process.replaced_at < time;
        if failure == Failure::UnknownCode && is_code_unchanged {
            process.read_mappings();
        }
        if failure == Failure::UnknownJvm && process.snapshot.has_unreadable_runtime {
            process.update_runtimes(true, &mut self.table.notes);
        }
        let mut better = ProcessSnapshot::clone(&process.snapshot);
        if !is_code_unchanged {
            better.space = used.space.clone();
        }
        let has_new_runtime = better.readable_runtimes().count() > used.readable_runtimes().count();
        (has_new_runtime || !Arc::ptr_eq(&better.space, &used.space)).then(|| Arc::new(better))
    }

    pub fn set_chain_source(&mut self, key: ProcessKey, source: ChainSource) {
        if let Some(process) = self.table.processes.get_mut(&key.pid) {
            process.change().chain_source = source;
        }
    }

    pub fn attach_agent(&mut self, process: ProcessKey) {
        self.late_agents.ask(process);
    }

    /// Reads what no record says. Call it when all samples up to `until` have been walked.
    pub fn end_batch(&mut self, until: u64) {
        let table = &mut self.table;
        table.until = until;
        if table.began.is_some() {
            self.scanner.scan_if_due(table);
            table.choose_root();
            if table.root_track().is_none() && table.root != 0 {
                table.process(table.root, until);
            }
        }
        let now = clock::monotonic();
        for process in table.processes.values_mut() {
            if std::mem::take(&mut process.has_new_samples) {
                process.examine_modules(until);
            }
            if process.runtimes.needs_update {
                process.update_runtimes(false, &mut table.notes);
            }
            process.name_threads(self.shows_waits, false);
            if self.shows_waits {
                process.list_runtime_threads(now);
            }
        }
        if self.counts_calls {
            for pid in table.pids() {
                arena_threads::update(table, pid, false);
            }
        }
    }

    /// The processes that wait to exit, and whose samples have all been walked.
    pub fn exiting(&self) -> Vec<Pid> {
        let is_ready = |agent: &Agent| agent.held_since.is_some_and(|since| since <= self.table.until);
        self.table.iter().filter(|process| process.agent.as_ref().is_some_and(is_ready)).map(|it| it.pid()).collect()
    }

    /// Takes what can be read of a process only while it lives.
    pub fn settle(&mut self, pid: Pid) {
        if let Some(process) = self.table.processes.get_mut(&pid) {
            process.name_threads(self.shows_waits, true);
        }
        arena_threads::update(&mut self.table, pid, self.is_over);
    }

    pub fn release_exit(&mut self, pid: Pid) {
        if let Some(agent) = self.table.processes.get_mut(&pid).and_then(|process| process.agent.as_mut()) {
            agent.held_since = None;
            agent.channel.release();
        }
    }

    /// Takes code out of the address spaces when its process has ended or has unloaded it.
    pub fn unmap_unused_code(&mut self) {
        let table = &mut self.table;
        let check = self.unloading_checks.due().map(|now| (now, table.modules.temporary()));
        let mut ended = Vec::new();
        for process in table.processes.values_mut().filter(|process| !process.is_closed) {
            if process.has_ended(table.until) {
                ended.push(process.pid());
                continue;
            }
            for range in process.unloaded.take_missing(table.until) {
                process.unmap(range);
            }
            if let Some((now, temporary)) = &check {
                process.unloaded.check_if_due(process.snapshot.key.pid, &process.snapshot.space, temporary, *now);
            }
        }
        for pid in ended {
            table.close_process(pid);
            table.process(pid, table.until).unmap(0..u64::MAX);
        }
    }

    /// When the program last showed that what samples need of its memory does not last: unloaded classes take their
    /// names along, and an agent's ring is small.
    pub fn urgent_at(&self) -> u64 {
        let runtimes = self.table.iter().flat_map(|process| process.snapshot.readable_runtimes());
        runtimes.map(|runtime| runtime.unloading().seen_at).fold(self.agent_copied_at, u64::max)
    }

    /// Returns the processes that are left.
    pub fn stop_sampling(&mut self) -> Vec<Pid> {
        self.is_over = true;
        self.table.pids()
    }

    pub fn close(&mut self, pid: Pid) {
        self.table.close_process(pid);
    }

    /// Returns whether any agent has yet to answer.
    pub fn ask_agents_to_finish(&mut self) -> bool {
        let mut is_any_unfinished = false;
        for process in self.table.processes.values_mut().filter(|process| proc::is_running(process.pid())) {
            if let Some(agent) =
                process.agent.as_mut().filter(|agent| !agent.has_finished && !agent.channel.has_host_left())
            {
                agent.channel.finish();
                is_any_unfinished = true;
            }
        }
        is_any_unfinished
    }

    pub fn take_changes(&mut self, notes: &mut Notes) -> ProcessChanges {
        let table = &mut self.table;
        notes.append(&mut table.notes);
        for thread in table.processes.values_mut().flat_map(|process| process.threads.values_mut()) {
            if thread.has_changed {
                thread.has_changed = false;
                table.changes.renamed_tracks.push(Track::clone(&thread.track));
            }
        }
        std::mem::take(&mut table.changes)
    }
}
