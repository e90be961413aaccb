//! Turns batches, from any number of recordings, into one profile.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ascribe_model::{Attributes, Batch, Diagnostic, Event, Id, Metric, Role, RunInfo, Status, Track, metric};
use rustc_hash::FxHashMap;

use crate::axis::LABEL_PREFIX;
use crate::events::Row;
use crate::findings::Warmup;
use crate::forest::{self, ForestBuilder, Leaf, Path, Root};
use crate::node_table::PREFETCHED;
use crate::plans::{Plans, Titles};
use crate::pool::Pool;
use crate::profile::{Context, TrackRow};
use crate::sums::SeriesBuilder;
use crate::{Axis, LabelId, Labels, LoadError, Profile, Quality, Query, Window, device, variables};

/// How much of the events to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// All, so that any range of time can be asked for later.
    Events,
    /// Only sums inside and outside this window, so that memory follows the distinct stacks and not the run's length.
    /// Such a profile answers only for this window and for all of its time. Spans and what a device's findings need go to
    /// temporary files.
    Sums(Window),
}

/// An event's track, the index of its attributes, and the ends of its stack.
type ContextKey = (Id, u32, u8);

pub struct Loader {
    detail: Detail,
    origin: i64,
    end: Option<i64>,
    runs: Vec<RunInfo>,
    status: Status,
    labels: Labels,
    forest: ForestBuilder,
    tracks: Vec<Track>,
    track_indexes: FxHashMap<Id, u32>,
    attributes: Vec<BTreeMap<String, LabelId>>,
    attribute_indexes: FxHashMap<Id, u32>,
    /// A task has few samples, so sums by task would be nearly as many as the events.
    keeps_tasks: bool,
    /// Where in `attributes` the labels of the current recording are.
    run_labels: u32,
    contexts: Vec<Context>,
    context_indexes: FxHashMap<ContextKey, u32>,
    /// For events with other paths than their stack, which most lack.
    rich_context_indexes: FxHashMap<(ContextKey, [Option<Id>; 3]), u32>,
    pool: Pool,
    series: Vec<SeriesBuilder>,
    series_indexes: FxHashMap<Id, usize>,
    span: Window,
    warmup: Warmup,
    /// Only for the viewer, which asks for all events.
    links: Option<device::Links>,
    plans: Batch,
    /// By code and message.
    diagnostics: BTreeMap<(String, String), Diagnostic>,
    totals: BTreeMap<String, i64>,
}

impl Loader {
    /// `origin` is the time that offsets count from.
    pub fn new(origin: i64, detail: Detail) -> Self {
        let mut labels = Labels::new();
        Self {
            detail,
            origin,
            end: None,
            runs: Vec::new(),
            status: Status::Complete,
            forest: ForestBuilder::new(&mut labels),
            labels,
            tracks: Vec::new(),
            track_indexes: FxHashMap::default(),
            attributes: vec![BTreeMap::new()],
            attribute_indexes: FxHashMap::default(),
            keeps_tasks: true,
            run_labels: 0,
            contexts: Vec::new(),
            context_indexes: FxHashMap::default(),
            rich_context_indexes: FxHashMap::default(),
            pool: Pool::default(),
            series: Vec::new(),
            series_indexes: FxHashMap::default(),
            span: Window { from: i64::MAX, to: i64::MIN },
            warmup: Warmup::new(detail),
            links: (detail == Detail::Events).then(device::Links::default),
            plans: Batch::default(),
            diagnostics: BTreeMap::new(),
            totals: BTreeMap::new(),
        }
    }

    /// Promises that sums by call stack or task will be asked for only as `query` asks, which keeps a large fleet small.
    pub fn only_for(self, query: &Query, runs: usize) -> Self {
        let keeps_tasks = query.by.contains(&Axis::Task) || query.conditions.iter().any(|it| it.axis == Axis::Task);
        Self { pool: Pool::new(query, runs), keeps_tasks, ..self }
    }

    /// For a window that was worked out from this end, though the profile may have grown since.
    pub fn ending_at(self, end: i64) -> Self {
        Self { end: Some(end), ..self }
    }

    /// Starts a recording, which the following batches belong to.
    pub fn begin(&mut self, info: RunInfo, status: Status) {
        if self.runs.last().is_none_or(|last| last.labels != info.labels) {
            let labels = info.labels.iter().map(|(key, value)| (format!("{LABEL_PREFIX}{key}"), value.clone()));
            self.run_labels = self.add_attributes(labels.collect());
            self.context_indexes.clear();
            self.rich_context_indexes.clear();
        }
        self.status = self.status.max(status);
        self.runs.push(info);
    }

    /// Replaces what [`Loader::begin`] was told of a run without labels.
    pub fn describe(&mut self, info: RunInfo) {
        if info.started > 0 && (self.origin == 0 || info.started < self.origin) {
            self.origin = info.started;
        }
        if let Some(run) = self.runs.last_mut() {
            *run = info;
        }
    }

    pub fn add(&mut self, mut batch: Batch) -> Result<(), LoadError> {
        self.plans.take_plans(&mut batch);
        self.forest.add_symbols(batch.symbols, &mut self.labels);
        self.forest.add_frames(&batch.frames, &mut self.labels)?;
        self.forest.add_nodes(&batch.nodes)?;
        for track in batch.tracks {
            self.add_track(track);
        }
        for metric in batch.metrics {
            self.add_metric(metric)?;
        }
        for attributes in batch.attributes {
            self.define_attributes(attributes);
        }
        for events in batch.events.chunks(PREFETCHED) {
            self.add_events(events)?;
        }
        for diagnostic in batch.diagnostics {
            let (key, count) = ((diagnostic.code.clone(), diagnostic.message.clone()), diagnostic.count);
            let kept = self.diagnostics.entry(key).or_insert(Diagnostic { count: 0, ..diagnostic });
            kept.count = kept.count.saturating_add(count);
        }
        for total in batch.totals {
            let sum = self.totals.entry(total.name).or_default();
            *sum = sum.saturating_add(total.value);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Profile, LoadError> {
        let tracks = self.tracks.into_iter().map(|track| TrackRow::new(track, &mut self.labels)).collect();
        let mut forest = self.forest.finish()?;
        for Context { operator, data, kernel, .. } in &mut self.contexts {
            for node in [operator, data, kernel] {
                *node = forest.node_of(*node);
            }
        }
        let operators = self.contexts.iter().map(|context| context.operator);
        Titles::take(&mut self.plans).apply(operators, &mut forest, &mut self.labels);
        let data = self.contexts.iter().map(|context| context.data).filter(|&node| node != forest::UNKNOWN).collect();
        let mut diagnostics: Vec<_> = self.diagnostics.into_values().collect();
        diagnostics.sort_by_key(|diagnostic| Reverse(diagnostic.severity));
        let mut profile = Profile {
            variable_labels: variables::names::label(data, &forest, &mut self.labels),
            runs: self.runs,
            origin: self.origin,
            end: self.end.unwrap_or(self.span.to.max(self.origin)),
            span: Some(self.span).filter(|span| span.to > 1),
            quality: Quality::new(self.status),
            diagnostics,
            totals: self.totals,
            labels: self.labels,
            forest,
            tracks,
            attributes: self.attributes,
            contexts: self.contexts,
            series: self.series.into_iter().map(SeriesBuilder::finish).collect(),
            warmup: self.warmup,
            links: self.links.unwrap_or_default(),
            plans: Plans::new(self.plans),
        };
        let has = |name| profile.series_named(name).is_some_and(|series| !series.is_empty());
        if profile.runs.len() > 1 && has(metric::SAMPLES) && has(metric::CPU) {
            let message = "Some of these profiles have CPU time and others only counts: `cpu` and `samples` each add up one kind.";
            profile.diagnostics.insert(0, Diagnostic::warning("mixed-metrics", message));
        }
        profile.quality = profile.quality.measured(&profile);
        Ok(profile)
    }

    fn add_track(&mut self, track: Track) {
        let index = *self.track_indexes.entry(track.id).or_insert(self.tracks.len() as u32);
        match self.tracks.get_mut(index as usize) {
            Some(known) if known.revision > track.revision => {}
            Some(known) => *known = track,
            None => self.tracks.push(track),
        }
    }

    fn add_metric(&mut self, metric: Metric) -> Result<(), LoadError> {
        let known = self.series.iter().position(|known| known.series.name == metric.name);
        self.series_indexes.insert(metric.id, known.unwrap_or(self.series.len()));
        match known {
            Some(index) if self.series[index].series.unit != metric.unit => {
                return Err(LoadError::MixedUnits(metric.name));
            }
            Some(_) => {}
            None => self.series.push(SeriesBuilder::new(metric)),
        }
        let has_device = self.series.iter().any(|known| device::is_metric(&known.series.name));
        for known in &mut self.series {
            // Percentiles need each span.
            if known.series.name == metric::SPAN || device::needs_events(&known.series.name, has_device) {
                known.start_log();
            }
        }
        Ok(())
    }

    fn define_attributes(&mut self, Attributes { id, mut values }: Attributes) -> u32 {
        if let Some(&index) = self.attribute_indexes.get(&id) {
            return index;
        }
        let index = if !self.keeps_tasks && values.remove(Attributes::TASK).is_some() {
            self.define_attributes(Attributes::new(values.iter().map(|(key, value)| (&**key, &**value))))
        } else {
            self.add_attributes(values)
        };
        self.attribute_indexes.insert(id, index);
        index
    }

    fn add_attributes(&mut self, values: BTreeMap<String, String>) -> u32 {
        self.attributes.push(values.into_iter().map(|(key, value)| (key, self.labels.add_value(&value))).collect());
        self.attributes.len() as u32 - 1
    }

    fn add_events(&mut self, events: &[Event]) -> Result<(), LoadError> {
        self.forest.nodes.prefetch(events.iter().filter_map(|event| event.code));
        let cpu = self.series.iter().position(|known| known.series.name == metric::CPU);
        let mut last_metric = None;
        for event in events {
            let Some(stack) = self.forest.path(event.code, forest::UNKNOWN) else {
                return Err(LoadError::Dangling("an event has a call stack"));
            };
            last_metric = last_metric
                .filter(|&(metric, _)| metric == event.metric)
                .or_else(|| Some((event.metric, *self.series_indexes.get(&event.metric)?)));
            let Some((_, series)) = last_metric else { return Err(LoadError::Dangling("an event has a metric")) };
            let (time, duration) =
                (event.time.clamp(0, i64::MAX / 2), event.duration.unwrap_or(0).clamp(0, i64::MAX / 2));
            let row = Row {
                time,
                duration,
                value: event.value,
                samples: event.samples,
                context: self.context(event, stack)?,
                stack: stack.node,
            };
            self.series[series].add(row, self.pool.holders[row.context as usize], self.detail)?;
            if time > 0 {
                self.span = Window { from: self.span.from.min(time), to: self.span.to.max(time + duration.max(1)) };
            }
            if let (Some(link), Some(links)) = (event.link, &mut self.links) {
                let track = self.contexts[row.context as usize].track;
                links.add(link, self.tracks[track as usize].role, (track, time));
            }
            if Some(series) == cpu {
                let track = self.contexts[row.context as usize].track;
                self.warmup.add(time, event.value, self.tracks[track as usize].role == Role::Compiler);
            }
        }
        Ok(())
    }

    #[inline]
    fn context(&mut self, event: &Event, Path { root, leaf, .. }: Path) -> Result<u32, LoadError> {
        let paths = [event.operator, event.data, event.kernel];
        let Some(&attributes) = event.attributes.map_or(Some(&0), |id| self.attribute_indexes.get(&id)) else {
            return Err(LoadError::Dangling("an event has attributes"));
        };
        let key = (event.track, attributes, (root as u8) << 4 | leaf as u8);
        let is_rich = paths.iter().any(Option::is_some);
        let known = if is_rich { self.rich_context_indexes.get(&(key, paths)) } else { self.context_indexes.get(&key) };
        if let Some(&index) = known {
            return Ok(index);
        }
        let index = self.add_context(event, attributes, root, leaf)?;
        _ = if is_rich {
            self.rich_context_indexes.insert((key, paths), index)
        } else {
            self.context_indexes.insert(key, index)
        };
        Ok(index)
    }

    #[cold]
    fn add_context(&mut self, event: &Event, attributes: u32, root: Root, leaf: Leaf) -> Result<u32, LoadError> {
        let path = |id, absent| {
            self.forest.path(id, absent).map(|path| path.node).ok_or(LoadError::Dangling("an event has a path"))
        };
        let context = Context {
            track: *self.track_indexes.get(&event.track).ok_or(LoadError::Dangling("an event has a track"))?,
            attributes: [attributes, self.run_labels],
            operator: path(event.operator, forest::NO_OPERATOR)?,
            data: path(event.data, forest::UNKNOWN)?,
            kernel: path(event.kernel, forest::UNKNOWN)?,
            root,
            leaf,
        };
        let labels = self.runs.last().map(|run| &run.labels);
        self.pool.add(&context, &self.tracks[context.track as usize], labels);
        self.contexts.push(context);
        Ok(self.contexts.len() as u32 - 1)
    }
}
