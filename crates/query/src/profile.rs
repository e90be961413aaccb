//! A profile in memory.

use std::collections::{BTreeMap, BTreeSet};

use ascribe_model::{Attributes, Diagnostic, RunInfo, Track, Unit, device, metric};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::axis::LABEL_PREFIX;
use crate::events::Series;
use crate::findings::Warmup;
use crate::forest::{self, Forest, Leaf, Root};
use crate::plans::Plans;
use crate::{Axis, LabelId, Labels, Quality, Query, QueryError, Window};

pub struct Profile {
    /// One for each recorder's directory or imported file.
    pub runs: Vec<RunInfo>,
    /// The time that offsets count from.
    pub origin: i64,
    /// The time that `-2m` counts back from.
    pub(crate) end: i64,
    /// From the first event to the end of the last; nothing if they have no times.
    pub span: Option<Window>,
    pub quality: Quality,
    pub diagnostics: Vec<Diagnostic>,
    pub totals: BTreeMap<String, i64>,
    pub labels: Labels,
    pub(crate) forest: Forest,
    pub(crate) tracks: Vec<TrackRow>,
    pub(crate) attributes: Vec<BTreeMap<String, LabelId>>,
    pub(crate) contexts: Vec<Context>,
    pub(crate) series: Vec<Series>,
    pub(crate) warmup: Warmup,
    /// By `data` node.
    pub(crate) variable_labels: FxHashMap<u32, LabelId>,
    pub(crate) links: crate::device::Links,
    pub(crate) plans: Plans,
}

pub(crate) struct Context {
    pub track: u32,
    /// The event's own, then its recording's labels.
    pub attributes: [u32; 2],
    pub operator: u32,
    pub data: u32,
    pub kernel: u32,
    pub root: Root,
    pub leaf: Leaf,
}

pub(crate) struct TrackRow {
    pub track: Track,
    thread: Option<LabelId>,
    tid: Option<LabelId>,
    role: LabelId,
    process: Option<LabelId>,
    rank: Option<LabelId>,
    host: Option<LabelId>,
}

impl TrackRow {
    pub fn new(track: Track, labels: &mut Labels) -> Self {
        let role = labels.add_value(track.role.as_str());
        let mut label = |text: Option<String>| text.filter(|text| !text.is_empty()).map(|text| labels.add_value(&text));
        let pid = if track.pid == 0 { String::new() } else { format!(" [{}]", track.pid) };
        let rank = track.rank.map(|rank| format!(" rank {rank}")).unwrap_or_default();
        Self {
            thread: label(Some(track.name.clone())),
            tid: label((track.tid != 0).then(|| track.tid.to_string())),
            role,
            process: label(Some(format!("{}{pid}{rank}", track.process))),
            rank: label(track.rank.map(|rank| rank.to_string())),
            host: label(Some(track.host.clone())),
            track,
        }
    }
}

/// An event's value on one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    Label(LabelId),
    /// A node of the profile's forest.
    Path(u32),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct MetricTotal {
    pub name: String,
    pub unit: Unit,
    pub total: i64,
}

impl Profile {
    /// The range of time that a query asks for.
    pub fn window_of(&self, query: &Query) -> Result<Window, QueryError> {
        let from = self.span.filter(|_| self.origin == 0 && query.needs_end()).map_or(self.origin, |span| span.from);
        query.window(Window { from, to: self.end })
    }

    /// The default metric first.
    pub fn metrics(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.series.iter().map(|series| series.name.as_str()).collect();
        let sources = self.runs.first().map_or(&[][..], |run| &run.sources);
        let defaults =
            [("data", metric::MEMORY), ("nativemem", metric::NATIVE_LIVE), (device::SOURCE, metric::KERNEL_TIME)];
        let is_of = |name: &str, source: &str| source == name || defaults.contains(&(source, name));
        let rank = |name: &str| sources.iter().position(|source| is_of(name, source)).unwrap_or(sources.len());
        names.sort_by_key(|&name| (rank(name), name != metric::CPU, name == metric::SPAN));
        if self.series_named(metric::SAMPLES).is_none() && self.sampled().is_some() {
            names.push(metric::SAMPLES);
        }
        names
    }

    /// What the query's filters leave of each metric.
    pub fn metric_totals(&self, query: &Query) -> Result<Vec<MetricTotal>, QueryError> {
        let total = |name: &str| {
            let selection = self.select(&query.with_metric(name))?;
            Ok(MetricTotal { name: name.into(), unit: selection.unit, total: selection.sums().kept })
        };
        self.metrics().into_iter().filter(|name| query.suits(name)).map(total).collect()
    }

    /// The axes on which some event has a value.
    pub fn axes(&self) -> Vec<Axis> {
        let keys = self.attributes.iter().flat_map(BTreeMap::keys);
        let labels: BTreeSet<_> = keys.filter_map(|key| key.strip_prefix(LABEL_PREFIX)).collect();
        let named = Axis::NAMED.iter().map(|(_, axis)| axis.clone());
        let all = named.chain(labels.into_iter().map(|key| Axis::Label(key.into())));
        let absent = [Key::Label(self.unknown()), Key::Path(forest::UNKNOWN), Key::Path(forest::NO_OPERATOR)];
        let has_value = |axis: &Axis| self.context_keys(axis).any(|key| !absent.contains(&key));
        all.filter(|axis| axis.is_call_stack() || has_value(axis)).collect()
    }

    pub fn tracks(&self) -> impl Iterator<Item = &Track> {
        self.tracks.iter().map(|row| &row.track)
    }

    /// Each context's index in [`Profile::tracks`].
    pub fn context_tracks(&self) -> impl Iterator<Item = u32> {
        self.contexts.iter().map(|context| context.track)
    }

    /// Each context's value on an axis other than the call stack.
    pub fn context_keys(&self, axis: &Axis) -> impl Iterator<Item = Key> {
        self.contexts.iter().map(move |context| self.key(context, axis))
    }

    pub fn node_of(&self, stack: u32) -> u32 {
        self.forest.node_of(stack)
    }

    /// A node's parent, which is zero for a root, and its label on `axis`.
    pub fn node(&self, node: u32, axis: &Axis) -> (u32, LabelId) {
        (self.forest.parent(node), self.forest.label(node, axis))
    }

    pub(crate) fn key(&self, context: &Context, axis: &Axis) -> Key {
        let track = &self.tracks[context.track as usize];
        let attribute =
            |key: &str| context.attributes.iter().find_map(|&set| self.attributes[set as usize].get(key).copied());
        let label = match axis {
            Axis::Code | Axis::Line => None,
            Axis::Operator => return Key::Path(context.operator),
            Axis::Data => return Key::Path(context.data),
            Axis::Kernel => return Key::Path(context.kernel),
            Axis::Thread => track.thread,
            Axis::Tid => track.tid,
            Axis::Role => Some(track.role),
            Axis::Process => track.process,
            Axis::Rank => track.rank,
            Axis::Host => track.host,
            Axis::State => attribute(Attributes::STATE),
            Axis::Class => attribute(Attributes::CLASS),
            Axis::Stack => attribute(Attributes::STACK),
            Axis::Task => attribute(Attributes::TASK),
            Axis::Span => attribute(Attributes::SPAN),
            Axis::Variable => self.variable_labels.get(&context.data).copied(),
            Axis::Attribute(key) => attribute(key),
            Axis::Label(_) => attribute(&axis.to_string()),
        };
        Key::Label(label.unwrap_or_else(|| self.unknown()))
    }

    pub(crate) fn state(&self, context: &Context) -> Option<&str> {
        self.attribute(context, Attributes::STATE)
    }

    pub(crate) fn attribute(&self, context: &Context, key: &str) -> Option<&str> {
        self.attributes[context.attributes[0] as usize].get(key).map(|&value| self.labels.get(value).name)
    }

    pub(crate) fn track(&self, context: &Context) -> &Track {
        &self.tracks[context.track as usize].track
    }

    pub(crate) fn series_named(&self, name: &str) -> Option<&Series> {
        self.series.iter().find(|series| series.name == name)
    }

    /// The events whose samples the `samples` metric counts. Without a clock, a perf event such as `cycles` is one.
    pub(crate) fn sampled(&self) -> Option<&Series> {
        let is_sampled = |series: &&Series| series.by_context.iter().any(|&(_, samples)| samples != 0);
        let clock = [metric::CPU, metric::WALL].into_iter().find_map(|name| self.series_named(name));
        let counter = || self.series_named(self.runs.first()?.sources.first()?).filter(|it| it.unit == Unit::Count);
        clock.or_else(|| counter().filter(is_sampled))
    }

    pub(crate) fn unknown(&self) -> LabelId {
        self.forest.label(forest::UNKNOWN, &Axis::Code)
    }
}
