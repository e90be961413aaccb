//! From an entry to an event, with its call path, operator, variable and attributes.

use std::collections::BTreeMap;

use ascribe_attach::is_agent;
use ascribe_model::{Attributes, Event, Id, Mode, SymbolKind, Track, marker, parallel};
use rustc_hash::FxHashMap;

use super::catalog::Catalog;
use super::frames::Namer;
use super::operators::{self, Attribution, Attributor, Sampled};
use super::regions::Regions;
use super::store::{Store, bounded};
use super::variables::{Naming, Variables};
use super::{devices, states};
use crate::options::{Options, SourceKind};
use crate::process::ProcessKey;
use crate::sink::{Code, Detail, Entry};

pub struct EntryWriter {
    pub attributors: Vec<Box<dyn Attributor>>,
    pub regions: Regions,
    pub variables: Variables,
    /// Those that the recording as a whole does not have, as attributes, by pid.
    labels: FxHashMap<i64, (ProcessKey, Vec<(String, String)>)>,
    labels_of_recording: BTreeMap<String, String>,
    times_kernel_compilers: bool,
    /// Root first. Reused from entry to entry.
    path: Vec<Id>,
}

impl EntryWriter {
    pub fn new(options: &Options) -> Self {
        Self {
            attributors: operators::all(options),
            regions: Regions::default(),
            variables: Variables::default(),
            labels: FxHashMap::default(),
            labels_of_recording: options.labels.clone(),
            times_kernel_compilers: options.has(&SourceKind::Accel),
            path: Vec::new(),
        }
    }

    pub fn label(&mut self, process: ProcessKey, mut labels: BTreeMap<String, String>) {
        labels.retain(|key, _| !self.labels_of_recording.contains_key(key));
        let attributes = labels.into_iter().map(|(key, value)| (format!("label:{key}"), value)).collect();
        self.labels.insert(process.pid.into(), (process, attributes));
    }

    pub fn forget_labels(&mut self, process: ProcessKey) {
        self.labels.retain(|_, (labelled, _)| *labelled != process);
    }

    fn name_path(&mut self, code: &Code, namer: &mut Namer, catalog: &mut Catalog) {
        self.path.clear();
        match code {
            Code::Nothing => {}
            Code::Marker(name) => self.path.push(catalog.marker(name)),
            Code::Frames(frames) => {
                self.path.extend(frames.iter().map(|(symbol, line)| catalog.frame(symbol.clone(), *line, Mode::Plain)));
            }
            Code::Stack(trace) => {
                namer.name(trace, catalog, &mut self.path);
                namer.hide_agent(trace, &mut self.path, catalog);
            }
            Code::JavaStack(trace) => {
                namer.name(trace, catalog, &mut self.path);
                let symbols = || self.path.iter().map(|&frame| catalog.symbol_of(frame));
                let youngest_java = symbols().rposition(|symbol| symbol.is_some_and(|it| it.kind == SymbolKind::Java));
                // The JVM also allocates for itself, with no Java frame.
                let agent = || symbols().position(|symbol| symbol.is_some_and(|it| is_agent(&it.module)));
                self.path.truncate(youngest_java.map(|youngest| youngest + 1).or_else(agent).unwrap_or(usize::MAX));
            }
        }
    }

    fn operator(&mut self, track: &Track, entry: &Entry, catalog: &mut Catalog) -> Option<Attribution> {
        // A live object is listed when its thread has long been doing something else.
        if matches!(entry.code, Code::Marker(_) | Code::Nothing) || entry.level.is_some() || track.tid == 0 {
            return None;
        }
        let sampled = Sampled { track, entry, frames: &self.path };
        self.attributors.iter_mut().find_map(|attributor| attributor.attribute(&sampled, catalog))
    }

    /// Returns the variable, and adds what there is to say of the access and of the parallel region.
    fn data(
        &mut self,
        entry: &Entry,
        pairs: &mut Vec<(String, String)>,
        namer: &mut Namer,
        catalog: &mut Catalog,
    ) -> Option<Id> {
        let Self { regions, path, .. } = self;
        let trace = if let Code::Stack(trace) = &entry.code { Some(&**trace) } else { None };
        if let Some(situation) = trace.and_then(|trace| regions.place(trace.pid, entry.time, path, catalog)) {
            pairs.push((parallel::REGION.into(), (*situation.region).into()));
            pairs.push((parallel::ACTIVITY.into(), situation.activity.into()));
        }
        let access = entry.access.as_ref()?;
        catalog.drop_inlined_library_frames(path);
        self.variables.name(access, trace, Naming { namer, catalog, regions, time: entry.time }, pairs)
    }

    fn attributes(
        &self,
        track: &Track,
        entry: &Entry,
        others: &[(String, String)],
        catalog: &mut Catalog,
    ) -> Option<Id> {
        let (mut pairs, carrier) =
            (Vec::new(), if let Detail::Carrier(tid) = entry.detail { tid.to_string() } else { String::new() });
        let names = || self.path.iter().map(|&frame| catalog.symbol_of(frame).map_or("", |symbol| &symbol.name));
        match entry.detail {
            Detail::None => {}
            Detail::Operation(ref name) => pairs.push((Attributes::OPERATION, &**name)),
            Detail::Carrier(_) => pairs.push((Attributes::CARRIER, &*carrier)),
            Detail::Parked { on_monitor } => pairs.push((Attributes::STATE, states::of_parked(names(), on_monitor))),
            Detail::Class(ref class) | Detail::NativeKind(ref class) => pairs.push((Attributes::CLASS, &**class)),
            Detail::Span(ref name) => pairs.push((Attributes::SPAN, &**name)),
            Detail::State(state) => pairs.push((Attributes::STATE, state)),
            Detail::Blocked { system_call, on_monitor } => {
                let role = catalog.track(track.id).unwrap_or(track).role;
                pairs.push((Attributes::STATE, states::of_blocked(names(), role, system_call, on_monitor)));
            }
        }
        if matches!(&entry.code, Code::Stack(trace) if trace.is_live_read) {
            pairs.push((Attributes::STACK, "live-read"));
        }
        let labels = self.labels.get(&track.pid).into_iter().flat_map(|(_, labels)| labels);
        pairs.extend(others.iter().chain(labels).map(|(key, value)| (&**key, &**value)));
        if pairs.is_empty() { None } else { Some(catalog.use_attributes(Attributes::new(pairs))) }
    }

    pub fn write(&mut self, track: &Track, entry: &Entry, namer: &mut Namer, store: &mut Store) -> Event {
        // A level's change must not come before the chunk's opening, which it changes.
        let time =
            store.since_epoch(if entry.level.is_some() { entry.time.max(store.chunk_began) } else { entry.time });
        let sign = if entry.level.is_some_and(|change| change.is_decrease) { -1 } else { 1 };
        let catalog = &mut store.catalog;
        catalog.recall_track(track);
        self.name_path(&entry.code, namer, catalog);
        if matches!(entry.detail, Detail::NativeKind(_)) {
            self.path.pop_if(|frame| catalog.symbol_of(*frame).is_some_and(|it| it.name == marker::PROFILER));
        }
        let Attribution { path: operator, mut attributes } = self.operator(track, entry, catalog).unwrap_or_default();
        let data = self.data(entry, &mut attributes, namer, catalog);
        let event = Event {
            time,
            duration: entry.duration.map(bounded),
            track: track.id,
            metric: entry.metric,
            value: sign * bounded(entry.value),
            samples: sign * bounded(entry.samples),
            attributes: self.attributes(track, entry, &attributes, catalog),
            data,
            address: entry.access.as_ref().and_then(|access| access.address).map(|address| address as i64),
            operator: catalog.use_symbols(operator),
            code: catalog.use_path(track.id, &self.path),
            ..Event::default()
        };
        catalog.add_event(event);
        if self.times_kernel_compilers {
            devices::add_compile_time(&event, &self.path, catalog);
        }
        event
    }
}
