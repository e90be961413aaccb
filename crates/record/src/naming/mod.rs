//! The thread that names frames and writes the profile. It may stall on a large debug file without harm.

mod catalog;
mod charges;
mod chunks;
mod frames;
mod jit;
mod operators;
mod regions;
mod states;
mod trees;
mod variables;

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use ascribe_attach::is_agent;
use ascribe_linux::{clock, proc};
use ascribe_model::{Attributes, Event, Id, Metric, SymbolKind, Total, Unit, metric, parallel};

use catalog::Catalog;
pub(crate) use chunks::Chunks;
use frames::Namer;
use operators::{Attribution, Attributor, Sampled};
use regions::Regions;
use trees::Trees;
pub(crate) use trees::{Purpose, Reading};
use variables::{Tools, Variables};

use crate::decode::{Code, Detail, Entry, Report};
use crate::{Error, Options};

const FLUSH_EVERY: Duration = Duration::from_millis(500);
const MOST_EARLY_REPORTS: usize = 4;
const SHED_EVERY: Duration = Duration::from_secs(2);

pub(crate) struct Scribe {
    chunks: Chunks,
    catalog: Catalog,
    namer: Namer,
    attributors: Vec<Box<dyn Attributor>>,
    regions: Regions,
    variables: Variables,
    live: Id,
    trees: Trees,
    epoch_offset: i64,
    /// Root first. Reused from entry to entry.
    path: Vec<Id>,
    own_cpu: u64,
    /// Those that have been defined.
    device_metrics: [Option<Id>; ascribe_accel::Quantity::COUNT],
}

/// Values come from the target too, and sums of them must not overflow.
fn bounded(value: u64) -> i64 {
    value.min(1 << 50) as i64
}

impl Scribe {
    pub fn new(chunks: Chunks, options: &Options, sees_kernel: bool) -> Self {
        let (attributors, live) = (operators::all(options), Metric::new(metric::LIVE, Unit::Bytes).id);
        let (catalog, trees, path, regions, variables, device_metrics) = Default::default();
        Self {
            chunks,
            catalog,
            namer: Namer::new(sees_kernel),
            trees,
            attributors,
            regions,
            variables,
            live,
            epoch_offset: clock::epoch_offset(),
            path,
            own_cpu: 0,
            device_metrics,
        }
    }

    fn operator(&mut self, track: Id, entry: &Entry) -> Option<Attribution> {
        let sampled = Sampled { track, entry, frames: &self.path };
        // A live object is listed at the end, when its thread has long been doing something else.
        let is_sampled = !matches!(entry.code, Code::Marker(_) | Code::Nothing) && entry.metric != self.live;
        is_sampled.then(|| self.attributors.iter_mut().find_map(|it| it.attribute(&sampled, &mut self.catalog)))?
    }

    /// Returns the variable, and adds what there is to say of the access and of the parallel region.
    fn data(&mut self, entry: &Entry, pairs: &mut Vec<(String, String)>) -> Option<Id> {
        let Self { namer, catalog, regions, path, .. } = self;
        let trace = if let Code::Stack(trace) = &entry.code { Some(&**trace) } else { None };
        if let Some(it) = trace.and_then(|trace| regions.place(trace.pid, entry.time, path, catalog)) {
            let values = [(parallel::REGION, &*it.region), (parallel::ACTIVITY, it.activity)];
            pairs.extend(values.map(|(key, value)| (key.into(), value.into())));
        }
        let access = entry.access.as_ref()?;
        catalog.drop_inlined_library_frames(path);
        self.variables.name(access, trace, Tools { namer, catalog, regions, time: entry.time }, pairs)
    }

    fn attributes(&mut self, track: Id, entry: &Entry, others: &[(String, String)]) -> Option<Id> {
        let is_live_read = matches!(&entry.code, Code::Stack(trace) if trace.is_live_read);
        let detail = match entry.detail {
            Detail::None => None,
            Detail::Class(ref class) => Some((Attributes::CLASS, &**class)),
            Detail::Span(ref name) => Some((Attributes::SPAN, &**name)),
            Detail::State(state) => Some((Attributes::STATE, state)),
            Detail::Blocked { system_call, on_monitor } => {
                let names =
                    self.path.iter().map(|&frame| self.catalog.symbol_of(frame).map_or("", |symbol| &symbol.name));
                Some((Attributes::STATE, states::of_blocked(names, self.catalog.role(track), system_call, on_monitor)))
            }
        };
        let own = detail.into_iter().chain(is_live_read.then_some((Attributes::STACK, "live-read")));
        let mut pairs = own.chain(others.iter().map(|(key, value)| (&**key, &**value))).peekable();
        pairs.peek().is_some().then(|| self.catalog.use_attributes(Attributes::new(pairs)))
    }

    fn add(&mut self, track: Id, entry: &Entry) {
        self.path.clear();
        match &entry.code {
            Code::Nothing => {}
            Code::Marker(name) => self.path.push(self.catalog.marker(name)),
            Code::Stack(trace) => self.namer.name(trace, &mut self.catalog, &mut self.path),
            Code::JavaStack(trace) => {
                self.namer.name(trace, &mut self.catalog, &mut self.path);
                let symbols = || self.path.iter().map(|&frame| self.catalog.symbol_of(frame));
                let youngest_java = symbols().rposition(|symbol| symbol.is_some_and(|it| it.kind == SymbolKind::Java));
                // The JVM also allocates for itself, with no Java frame.
                let agent = || symbols().position(|symbol| symbol.is_some_and(|it| is_agent(&it.module)));
                self.path.truncate(youngest_java.map(|youngest| youngest + 1).or_else(agent).unwrap_or(usize::MAX));
            }
        }
        let (operator, mut attributes) =
            self.operator(track, entry).map(|it| (it.path, it.attributes)).unwrap_or_default();
        let data = self.data(entry, &mut attributes);
        let event = Event {
            time: (entry.time as i64).saturating_add(self.epoch_offset),
            duration: entry.duration.map(bounded),
            track,
            metric: entry.metric,
            value: bounded(entry.value),
            samples: bounded(entry.samples),
            attributes: self.attributes(track, entry, &attributes),
            data,
            address: entry.access.as_ref().and_then(|access| access.address).map(|address| address as i64),
            operator: self.catalog.use_symbols(operator),
            code: self.catalog.use_path(track, &self.path),
            ..Event::default()
        };
        self.catalog.add_event(event);
    }

    fn take_in(&mut self, report: Report) -> Result<(), Error> {
        self.attributors.iter_mut().for_each(|attributor| attributor.learn(&report, &mut self.catalog));
        self.regions.notice_modules(&report.modules);
        self.catalog.define(report.batch);
        self.namer.learn(report.modules, report.jit_maps);
        self.regions.observe(&report.entries, &mut self.namer, &mut self.catalog);
        report.entries.iter().for_each(|(track, entry)| self.add(*track, entry));
        report.readings.into_iter().try_for_each(|reading| self.read_trees(reading))?;
        self.add_charges(&report.charges);
        self.catalog.forget_tracks(&report.ended_tracks);
        self.namer.forget_processes(&report.ended_processes);
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Error> {
        let mut batch = self.catalog.take_batch();
        let own_cpu = clock::process_cpu(std::process::id()).unwrap_or(0).max(self.own_cpu);
        batch
            .totals
            .push(Total::new(Total::RECORDER_CPU, bounded(own_cpu - std::mem::replace(&mut self.own_cpu, own_cpu))));
        self.chunks.append(&batch)
    }

    /// Loads native symbols while another thread loads the kernel's, so that a short command does not wait for both.
    fn take_in_first(&mut self, reports: &Receiver<Report>) -> Result<(), Error> {
        let mut early = Vec::new();
        while self.namer.awaits_kernel_symbols() && early.len() < MOST_EARLY_REPORTS {
            let Ok(report) = reports.recv_timeout(FLUSH_EVERY / 2) else { break };
            self.namer.prepare(&report, &mut self.catalog);
            early.push(report);
        }
        early.into_iter().try_for_each(|report| self.take_in(report))
    }

    pub fn run(mut self, reports: Receiver<Report>) -> Result<(), Error> {
        let (mut flush_at, mut shed_at) = (Instant::now() + FLUSH_EVERY, Instant::now() + SHED_EVERY);
        self.take_in_first(&reports)?;
        loop {
            match reports.recv_timeout(flush_at.saturating_duration_since(Instant::now())) {
                Ok(report) => self.take_in(report)?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            if Instant::now() >= flush_at {
                flush_at = Instant::now() + FLUSH_EVERY;
                self.flush()?;
                if self.chunks.rotate_if_due()? {
                    self.catalog.start_over();
                    self.trees.start_over();
                }
            }
            if Instant::now() >= shed_at {
                shed_at = Instant::now() + SHED_EVERY;
                self.namer.shed_memory();
                proc::return_free_heap();
            }
        }
        let peak = proc::peak_memory().map(|bytes| Total::new(Total::RECORDER_PEAK_MEMORY, bounded(bytes)));
        self.catalog.define(ascribe_model::Batch { totals: peak.into_iter().collect(), ..Default::default() });
        self.flush()?;
        let chunks = self.chunks;
        drop((self.catalog, self.namer));
        proc::return_free_heap();
        chunks.seal()
    }
}
