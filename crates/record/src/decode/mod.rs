//! The thread that follows processes, walks their samples' stacks, and offers each to the sources.

mod access;
mod agentless;
mod agents;
mod census;
mod changes;
mod courier;
mod devices;
mod exact;
mod heap;
mod live_read;
mod modules;
mod names;
mod outbox;
mod places;
mod process;
mod refills;
mod runtime;
mod tags;
mod thread;
mod trace;
mod world;

use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, Sender, SyncSender};
use std::time::Duration;

use ascribe_linux::perf::{Record, Sample};
use ascribe_linux::{Pid, clock};
use ascribe_model::Diagnostic;

pub(crate) use access::{Access, Planner};
use census::Census;
use courier::Courier;
use exact::ExactCopies;
pub(crate) use outbox::{Code, Detail, Entry, JitMap, Report};
pub(crate) use places::Place;
pub(crate) use runtime::switch_on_exact_inlining;
pub(crate) use trace::{Copy, Trace};
pub(crate) use world::World;

use crate::capture::{Backlog, Breakpoints, Input, Measure, Parcel};
use crate::session::Shared;
use crate::sources::{self, Observation, Observed, Source};
use crate::start::Setting;
use crate::{MILLISECOND, Options, SECOND};

const REPORT_EVERY: u64 = 100 * MILLISECOND;
/// How long an agent may take to list the objects that are still live.
const FINISH_WITHIN: u64 = 15 * SECOND;

enum Item {
    Input(Input),
    Agent(Pid, ascribe_attach::Record),
}

pub(crate) struct Decoder {
    world: World,
    sources: Vec<Box<dyn Source>>,
    census: Census,
    exact: ExactCopies,
    shared: Arc<Shared>,
    breakpoints: Option<Sender<Breakpoints>>,
    needs_agents_last_words: bool,
    /// When an agent last sent a stack.
    agent_copied_at: u64,
}

impl Decoder {
    pub fn new(options: Options, mut setting: Setting, shared: Arc<Shared>, breakpoints: Sender<Breakpoints>) -> Self {
        let breakpoints = setting.is_tracked.then_some(breakpoints);
        let exact = ExactCopies::new(&options, &mut setting);
        let sources = sources::for_options(&options, &setting, &shared);
        let needs_agents_last_words = options.has(&crate::SourceKind::Alloc) || options.has(&crate::SourceKind::Lock);
        let mut world = World::new(options, setting);
        world.out.batch.metrics.extend(sources.iter().flat_map(|source| source.metrics()));
        Self {
            world,
            sources,
            census: Census::default(),
            exact,
            shared,
            breakpoints,
            needs_agents_last_words,
            agent_copied_at: 0,
        }
    }

    fn offer(&mut self, time: u64, pid: Pid, tid: Pid, what: Observed) {
        let observation = Observation { time, pid, tid, what };
        self.sources.iter_mut().for_each(|source| source.observe(&observation, &mut self.world));
    }

    fn sample(&mut self, time: u64, measure: Measure, sample: Sample) {
        if !self.world.is_of_interest(measure, &sample) {
            return;
        }
        let Sample { pid, tid, period, kernel, registers, stack, cpu, address, details, .. } = sample;
        let thread = self.world.thread(pid, tid, time);
        if measure == Measure::CpuTime && kernel.is_empty() && thread.copies.leaves_sampling_to_agent() {
            return;
        }
        let is_exact = sample.event == 0;
        let registers = registers.map(Into::into);
        let copy = Copy { time, registers, stack, is_exact, cpu: Some(cpu), ..Copy::default() };
        let (trace, extent) = self.world.trace(pid, tid, copy, kernel);
        let what = match measure {
            Measure::CpuTime
                if trace.failure.is_some() && self.exact.interrupted_its_own(time, self.world.tracer.trail()) =>
            {
                return;
            }
            Measure::CpuTime => {
                self.exact.review(&mut self.world, pid, tid, &trace, extent);
                Observed::Cpu { trace, weight: period }
            }
            Measure::Counter(source) => Observed::Counter { trace, source, count: period },
            Measure::FirstTouch => Observed::FirstTouch { trace, address, faults: period },
            Measure::Load => {
                let [cycles, data_source] = details.map(Option::unwrap_or_default);
                Observed::Load { trace, address, cycles, data_source }
            }
            Measure::Refill => match self.world.began.and_then(|_| self.refill(pid, registers, trace)) {
                Some(allocation) => allocation,
                None => return,
            },
        };
        self.shared.samples.fetch_add(1, Ordering::Relaxed);
        self.offer(time, pid, tid, what);
    }

    fn input(&mut self, time: u64, input: Input) {
        match input {
            Input::Began => self.world.begin(time),
            Input::Sample(measure, sample) => self.sample(time, measure, sample),
            Input::Change(change) => {
                if let Record::Forked { tid, parent_tid, .. } = change {
                    self.exact.inherit(tid, parent_tid);
                }
                if let Some(tid) = self.world.apply(time, change) {
                    self.exact.forget(tid);
                }
            }
            Input::Lost { count, measure, weight } => {
                let message = "records were lost because the recorder could not keep up; use a longer interval (-i)";
                self.world.out.note(Diagnostic { count: count as i64, ..Diagnostic::warning("lost", message) });
                self.census.needs_search = true;
                let root = self.world.root;
                self.offer(time, root, root, Observed::Lost { measure, samples: count, weight });
            }
            Input::Agent(channel) => self.world.connect(time, channel),
            Input::Note(diagnostic) => self.world.out.note(diagnostic),
        }
    }

    fn decode(&mut self, inputs: Vec<(u64, Input)>, until: u64) {
        self.exact.connect_loaded_agents(&mut self.world);
        let mut items = self.drain_agents(until);
        items.extend(inputs.into_iter().map(|(time, input)| (time, Item::Input(input))));
        items.sort_by_key(|(time, _)| *time);
        self.world.begin_batch();
        for (time, item) in items {
            match item {
                Item::Input(input) => self.input(time, input),
                Item::Agent(pid, record) => self.agent_record(pid, record),
            }
        }
        self.world.processes.values_mut().for_each(|process| process.name_threads(self.world.is_tracked, false));
        self.world.pids().into_iter().for_each(|pid| _ = self.world.replay_heap(pid, until));
        if self.world.began.is_some() {
            self.census.take_if_due(&mut self.world, until);
            self.sources.iter_mut().for_each(|source| source.poll(&mut self.world));
        }
        self.release_exits(until);
    }

    /// Takes what can be read of a process only while it lives.
    fn settle(&mut self, pid: Pid) {
        if let Some(process) = self.world.processes.get_mut(&pid) {
            process.name_threads(self.world.is_tracked, true);
        }
        if self.world.began.is_some() {
            self.sources.iter_mut().for_each(|source| source.settle(pid, &mut self.world));
        }
    }

    fn finish(&mut self) {
        self.exact.stop(&mut self.world);
        self.world.pids().into_iter().for_each(|pid| self.settle(pid));
        self.world.pids().into_iter().for_each(|pid| _ = self.world.explain_missing_agent(pid));
        self.sources.iter_mut().for_each(|source| source.finish(&mut self.world));
        self.world.pids().into_iter().for_each(|pid| _ = self.world.close_heap(pid, clock::monotonic()));
        self.world.is_over = true;
        if self.shared.ended.get().is_some_and(|ended| ended.status.signal() == Some(libc::SIGKILL)) {
            let message = "the command was killed, so what it had yet to report is missing, and its last Java frames may be unnamed";
            self.world.warn(Diagnostic::KILLED, message);
        }

        let deadline = clock::monotonic() + FINISH_WITHIN;
        while self.needs_agents_last_words && self.world.ask_agents_to_finish() && clock::monotonic() < deadline {
            std::thread::sleep(Duration::from_millis(2));
            let records = self.drain_agents(u64::MAX);
            self.world.begin_batch();
            for (_, item) in records {
                if let Item::Agent(pid, record) = item {
                    self.agent_record(pid, record);
                }
            }
        }
    }

    pub fn run(mut self, parcels: Receiver<Parcel>, backlog: &Backlog, reports: SyncSender<Report>) {
        ascribe_linux::hurry_this_thread();
        let (mut courier, mut reported_at) = (Courier::new(reports), 0);
        for Parcel { mut until, mut inputs, mut bytes } in &parcels {
            // Each round empties the agents' rings, so a round for each late parcel would never catch up with a full one.
            // A new agent's ring must be read before its process can end, and so it ends the round.
            let brings_agent = |inputs: &[(u64, Input)]| inputs.iter().any(|(_, it)| matches!(it, Input::Agent(_)));
            let mut is_last = brings_agent(&inputs);
            while !is_last && let Ok(later) = parcels.try_recv() {
                (until, bytes, is_last) = (later.until, bytes + later.bytes, brings_agent(&later.inputs));
                inputs.extend(later.inputs);
            }
            self.decode(inputs, until);
            backlog.decoded(bytes, until);
            // Unloaded classes take their names along, and an agent's ring is small.
            backlog.hurry(self.world.unloaded_classes_at().max(self.agent_copied_at) + SECOND);
            if until - reported_at >= REPORT_EVERY {
                reported_at = until;
                if !courier.deliver(self.world.take_report()) {
                    return;
                }
            }
        }
        self.finish();
        courier.deliver(self.world.take_report());
        // Sealing begins when the courier is gone, and should find this memory free.
        self.world.processes.clear();
    }
}
