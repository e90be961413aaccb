//! `-e calls`: follows the arenas in which processes count their calls, and has them read from time to time.

use std::sync::Arc;

use ascribe_calls::{Arena, Builder, Callee, Config, ContextTrees, Mergers, SiteTrees};
use ascribe_linux::{Pid, clock};
use ascribe_model::{Metric, Track, Unit, metric};
use ascribe_native::RawFrame;

use super::source::Source;
use crate::options::Options;
use crate::process::{Process, ProcessKey, ProcessTable};
use crate::sink::{Functions, Purpose, Reading, Sink};
use crate::time::SECOND;
use crate::unwind::Trace;

/// A reading takes time in proportion to the nodes, so large trees are read less often.
const REST_PER_NODE: u64 = 20_000;

const NOT_COUNTED_IN_JAVA: [&str; 3] = [
    "Calls inside the JDK's intrinsics, such as Math.max and StringBuilder.append, which compiled code may never run.",
    "Calls of intrinsics and native methods that no call site names: through an interface, reflection or a method handle.",
    "The classes that the JVM generates for lambdas and method handles, and all calls before the JVM is up.",
];
const NOT_COUNTED_IN_NATIVE_CODE: &str = "Functions that were built without -finstrument-functions.";

pub struct Calls {
    metric: Metric,
    config: Config,
    /// The calls before the first poll are then left out.
    is_delayed: bool,
    followed: Vec<Followed>,
    has_counted: bool,
}

struct Followed {
    process: ProcessKey,
    arena: Arc<Arena>,
    mergers: Option<Mergers>,
    read_at: u64,
    /// By the threads' numbers in the arena.
    tracks: Vec<Track>,
    /// Those found since the last reading.
    functions: Functions,
    functions_seen: u32,
}

fn arena_of(process: &Process) -> Option<&Arc<Arena>> {
    process.agent.as_ref()?.channel.arena()
}

impl Followed {
    fn living_process<'a>(&self, processes: &'a ProcessTable) -> Option<&'a Process> {
        processes.by_key(self.process).filter(|it| arena_of(it).is_some_and(|arena| Arc::ptr_eq(arena, &self.arena)))
    }

    fn start_mergers(&mut self, builder: Builder) {
        if self.mergers.is_none() && self.arena.packets().is_in_use() {
            self.mergers = match builder {
                Builder::Tree => None,
                Builder::Packets => Some(Mergers::start::<ContextTrees>(&self.arena)),
                Builder::Sites => Some(Mergers::start::<SiteTrees>(&self.arena)),
            };
        }
    }

    /// Takes what only a living process can tell. An entry that is incomplete holds up later ones, unless this `is_last`.
    fn learn(&mut self, process: &Process, is_last: bool, sink: &mut Sink) {
        let Some(agent) = &process.agent else { return };
        for (number, counting) in agent.counting_threads.iter().enumerate() {
            match self.tracks.get_mut(number) {
                Some(known) if known.id == counting.track.id && known.revision >= counting.track.revision => {}
                Some(known) => known.clone_from(&counting.track),
                None => self.tracks.push(counting.track.clone()),
            }
        }
        let (names, now) = (self.arena.names(), clock::monotonic());
        let mut frames = Vec::new();
        for number in self.functions_seen + 1..=agent.mapped_functions {
            match names.callee(number) {
                Some(Callee::Function(address)) => {
                    let place = process.snapshot.locate(address, now);
                    self.functions.insert(number, place);
                    frames.extend(place.map(|(module, address)| RawFrame::Native { module, address }));
                }
                None if !is_last => break,
                _ => {}
            }
            self.functions_seen = number;
        }
        if !frames.is_empty() {
            sink.early_traces.push(Arc::new(Trace { frames, ..Trace::default() }));
        }
    }
}

impl Calls {
    pub fn new(options: &Options) -> Self {
        let (metric, config) = (Metric::new(metric::CALLS, Unit::Count), options.calls.clone());
        Self { metric, config, is_delayed: !options.delay.is_zero(), followed: Vec::new(), has_counted: false }
    }

    fn read(&self, followed: &mut Followed, purpose: Purpose, sink: &mut Sink) {
        let until = clock::monotonic();
        sink.readings.push(Reading {
            arena: followed.arena.clone(),
            purpose,
            since: followed.read_at,
            until,
            tracks: followed.tracks.clone(),
            functions: std::mem::take(&mut followed.functions),
            filter: self.config.filter.clone(),
            metric: self.metric.id,
        });
        followed.read_at = until;
    }

    fn follow(&mut self, process: &Process, arena: &Arc<Arena>, began: u64, sink: &mut Sink) {
        let mut followed = Followed {
            process: process.key(),
            arena: arena.clone(),
            mergers: None,
            read_at: process.key().started_at.max(began),
            tracks: vec![Track::clone(process.track())],
            functions: Functions::default(),
            functions_seen: 0,
        };
        if self.is_delayed {
            self.read(&mut followed, Purpose::Skip, sink);
        }
        self.followed.push(followed);
    }

    /// Finds new arenas, and lets go of those whose process has ended.
    fn update(&mut self, processes: &ProcessTable, sink: &mut Sink) {
        for process in processes.iter() {
            if let Some(arena) = arena_of(process)
                && !self.followed.iter().any(|followed| Arc::ptr_eq(&followed.arena, arena))
            {
                self.follow(process, arena, processes.began.unwrap_or(0), sink);
            }
        }
        self.is_delayed = false;
        for mut followed in std::mem::take(&mut self.followed) {
            if let Some(process) = followed.living_process(processes) {
                followed.learn(process, false, sink);
                followed.start_mergers(self.config.builder);
                self.followed.push(followed);
            } else {
                self.end(followed, processes, sink);
            }
        }
    }

    fn end(&mut self, mut followed: Followed, processes: &ProcessTable, sink: &mut Sink) {
        followed.start_mergers(self.config.builder);
        followed.mergers = None;
        if let Some(process) = followed.living_process(processes) {
            followed.learn(process, true, sink);
        }
        let names = followed.arena.names();
        self.has_counted |= names.last_thread() > 0;
        let gaps = match names.callee(1) {
            Some(Callee::Method { .. }) => &NOT_COUNTED_IN_JAVA[..],
            Some(Callee::Function(_)) => &[NOT_COUNTED_IN_NATIVE_CODE],
            None => &[],
        };
        for gap in gaps {
            sink.notes.info("not-counted", gap);
        }
        self.read(&mut followed, Purpose::Last, sink);
    }
}

impl Source for Calls {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.metric.clone()]
    }

    fn poll(&mut self, processes: &ProcessTable, sink: &mut Sink) {
        self.update(processes, sink);
        let mut all = std::mem::take(&mut self.followed);
        for followed in &mut all {
            let rest = (followed.arena.taken_nodes().len() as u64 * REST_PER_NODE).max(SECOND);
            if clock::monotonic() >= followed.read_at + rest {
                self.read(followed, Purpose::Interim, sink);
            }
        }
        self.followed = all;
    }

    fn settle(&mut self, _: Pid, processes: &ProcessTable, sink: &mut Sink) {
        self.update(processes, sink);
    }

    fn finish(&mut self, processes: &ProcessTable, sink: &mut Sink) {
        for followed in std::mem::take(&mut self.followed) {
            self.end(followed, processes, sink);
        }
        if !self.has_counted && !processes.command_lacks_agent() {
            let message = "no calls were counted: -e calls needs a JVM, or a dynamically linked program that was built with -finstrument-functions";
            sink.notes.warn("no-calls", message);
        }
    }
}
