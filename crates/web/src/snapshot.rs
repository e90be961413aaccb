//! The selected events and what they refer to, in columns that compress well. page/offline/ reads it.

use std::collections::BTreeMap;
use std::hash::Hash;

use ascribe_model::{SymbolKind, Unit, metric};
use ascribe_query::device;
use ascribe_query::findings::{self, Finding};
use ascribe_query::spans::SpanStatistics;
use ascribe_query::text::command_line;
use ascribe_query::{Axis, Key, LabelId, Profile, Query, QueryError, QueryText, Row, Selection};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::about::{About, Range, Thread};
use crate::quoted_sources::QuotedSources;
use crate::sources::Found;
use crate::{Base, Sources, spans};

/// Equal events are merged within a slice of time, of which there are at least this many, and under ten times more.
const MIN_SLICES: i64 = 2_000;
/// Beyond this many, neighbouring commands of a device are merged.
const COMMANDS: usize = 50_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Snapshot<'p> {
    about: About<'p>,
    /// The metric and axes to open with.
    start: QueryText,
    findings: Vec<Finding>,
    absence: String,
    plans: BTreeMap<&'p str, crate::plans::Described<'p>>,
    diffs: Vec<serde_json::Value>,
    spans: Vec<SpanStatistics<'p>>,
    device: Option<device::Summary<'p>>,
    commands: device::Commands<'p>,
    span_lanes: Vec<spans::Lane<'p>>,
    threads: Vec<Thread<'p>>,
    /// Name, kind, module and file.
    symbols: Vec<(&'p str, Option<SymbolKind>, &'p str, &'p str)>,
    labels: Labels,
    nodes: Nodes,
    contexts: Contexts,
    series: Vec<Series<'p>>,
    sources: BTreeMap<&'p str, Found>,
}

#[derive(Default, Serialize)]
struct Labels {
    symbol: Vec<u32>,
    line: Vec<u32>,
    /// The same without its line.
    name: Vec<u32>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Nodes {
    /// How far before the node its parent is. Node 0 is the parent of the roots.
    back: Vec<u32>,
    /// With its line.
    label: Vec<u32>,
    /// The label of the program's own frame on its path.
    own: Vec<u32>,
    /// The node of the stacks of which `--java` leaves nothing.
    no_java: u32,
}

#[derive(Default, Serialize)]
struct Contexts {
    thread: Vec<u32>,
    category: Vec<usize>,
    /// By axis: a label, or minus a node.
    keys: BTreeMap<String, Vec<i64>>,
}

#[derive(Serialize)]
struct Series<'p> {
    name: &'p str,
    unit: Unit,
    /// Since the event before.
    step: Vec<i64>,
    duration: Vec<i64>,
    context: Vec<u32>,
    code: Vec<u32>,

    value: Vec<i64>,
    samples: Vec<i64>,
}

/// Numbers things in the order of their first use.
struct Numbering<T> {
    numbers: FxHashMap<T, u32>,
    items: Vec<T>,
}

impl<T: Copy + Eq + Hash> Numbering<T> {
    fn new() -> Self {
        Self { numbers: FxHashMap::default(), items: Vec::new() }
    }

    fn number(&mut self, item: T) -> u32 {
        *self.numbers.entry(item).or_insert_with(|| {
            self.items.push(item);
            self.items.len() as u32 - 1
        })
    }
}

/// Renumbers what the selected events use, so that nothing of the others gets into the file.
struct Packer<'p> {
    profile: &'p Profile,
    symbols: Numbering<(&'p str, Option<SymbolKind>, &'p str, &'p str)>,
    label_numbers: FxHashMap<LabelId, u32>,
    labels: Labels,
    node_numbers: FxHashMap<u32, u32>,
    nodes: Nodes,
    contexts: Numbering<u32>,
}

impl<'p> Snapshot<'p> {
    pub fn new(
        profile: &'p Profile,
        title: &'p str,
        query: &Query,
        sources: &Sources,
        base: Option<&'p Base>,
    ) -> Result<Self, QueryError> {
        let selection = profile.select(query)?;
        let QueryText { metric: first_metric, by, idle, java, .. } = query.text.clone();
        let filters = QueryText { metric: None, by: Vec::new(), idle: false, java: false, ..query.text.clone() };
        let mut about = About::new(profile, title, base);
        about.span = Range::of(profile, selection.window);
        let slice = 10_i64.pow((about.span.map_or(0, |span| span.to - span.from) / MIN_SLICES).max(1).ilog10());
        about.resolution = about.resolution.max(slice);
        let floor = |time: i64| time - time.rem_euclid(slice);
        about.span = about.span.map(|span| Range { from: floor(span.from), to: floor(span.to + slice - 1) });
        if filters != QueryText::default() {
            about
                .notes
                .push(format!("This file holds only the events that pass {}.", command_line(&filters.options())));
        }
        // Findings are about the whole program, so they could name what a filter has left out.
        let (findings, absence) = if (QueryText { from: None, to: None, ..filters.clone() }) == QueryText::default() {
            (findings::find(profile, selection.window), findings::absence(profile, selection.window))
        } else {
            (Vec::new(), "This file holds only a part of the program, and so no findings.".into())
        };
        let with_idle = Query::parse(QueryText { idle: true, ..filters })?;
        about.metrics.retain(|name| query.suits(name));
        let mut names = about.metrics.clone();
        if names.contains(&metric::CPU) || names.contains(&metric::WALL) {
            names.retain(|&name| name != metric::SAMPLES);
        }
        let (mut packer, mut series, mut quoted) = (Packer::new(profile), Vec::new(), QuotedSources::default());
        for name in names {
            let selection = profile.select(&with_idle.with_metric(name))?;
            series.push(packer.series(&selection, slice));
            quoted.add(&selection);
        }
        let (contexts, threads) = packer.contexts();
        Ok(Self {
            about,
            start: QueryText { metric: first_metric, by, idle, java, ..QueryText::default() },
            diffs: base.map_or(Ok(Vec::new()), |base| base.answers(profile, query))?,
            findings,
            absence,
            plans: crate::plans::exported(&selection),
            spans: profile.span_statistics(query),
            device: profile.device_summary(query, selection.window),
            commands: profile.device_commands(query, selection.window, COMMANDS),
            span_lanes: spans::lanes(profile, query, selection.window, slice),
            threads,
            symbols: packer.symbols.items,
            labels: packer.labels,
            nodes: packer.nodes,
            contexts,
            series,
            sources: quoted.read(profile, sources),
        })
    }
}

impl<'p> Packer<'p> {
    fn new(profile: &'p Profile) -> Self {
        let mut packer = Self {
            profile,
            symbols: Numbering::new(),
            label_numbers: FxHashMap::default(),
            labels: Labels::default(),
            node_numbers: FxHashMap::from_iter([(0, 0)]),
            nodes: Nodes { back: vec![0], label: vec![0], own: vec![0], no_java: 0 },
            contexts: Numbering::new(),
        };
        packer.label(LabelId::ALL, None);
        packer.nodes.no_java = packer.path(ascribe_query::NO_JAVA_FRAME);
        packer
    }

    fn label(&mut self, id: LabelId, name: Option<u32>) -> u32 {
        *self.label_numbers.entry(id).or_insert_with(|| {
            let (label, number) = (self.profile.labels.get(id), self.labels.line.len() as u32);
            self.labels.symbol.push(self.symbols.number((label.name, label.kind, label.module, label.file)));
            self.labels.line.push(label.line);
            self.labels.name.push(name.unwrap_or(number));
            number
        })
    }

    fn path(&mut self, mut node: u32) -> u32 {
        let mut new = Vec::new();
        while !self.node_numbers.contains_key(&node) {
            new.push(node);
            node = self.profile.node(node, &Axis::Code).0;
        }
        new.into_iter().rev().fold(self.node_numbers[&node], |parent, node| {
            let name = self.label(self.profile.node(node, &Axis::Code).1, None);
            let (label, number) =
                (self.label(self.profile.node(node, &Axis::Line).1, Some(name)), self.nodes.back.len() as u32);
            self.nodes.back.push(number - parent);
            self.nodes.label.push(label);
            let own = self.label(self.profile.own_frame(node), None);
            self.nodes.own.push(own);
            self.node_numbers.insert(node, number);
            number
        })
    }

    fn series(&mut self, selection: &Selection<'p>, slice: i64) -> Series<'p> {
        let (profile, window) = (self.profile, selection.window);
        let mut merged = BTreeMap::<_, (i64, i64)>::new();
        let rows: Box<dyn Iterator<Item = _>> = match selection.is_level() {
            true => Box::new(selection.changes().map(|row| (Row { duration: 0, ..row }, row.value))),
            false => Box::new(selection.rows()),
        };
        for (row, value) in rows {
            let from = row.time.max(window.from);
            let to = (row.time + row.duration).clamp(from, window.to);
            let (time, duration) = if profile.span.is_some() { (from - profile.origin, to - from) } else { (0, 0) };
            let slice_start = time - time.rem_euclid(slice);
            let (time, duration) =
                if time + duration <= slice_start + slice { (slice_start, 0) } else { (time, duration) };
            let key = (time, duration, self.contexts.number(row.context), self.path(profile.node_of(row.stack)));
            let sums = merged.entry(key).or_default();
            *sums = (sums.0 + value, sums.1 + selection.portion(&row, row.samples));
        }
        let mut previous = 0;
        Series {
            name: selection.metric,
            unit: selection.unit,
            step: merged.keys().map(|key| key.0 - std::mem::replace(&mut previous, key.0)).collect(),
            // A merged event fills its slice, so that no chart shows the slices' rhythm.
            duration: merged.keys().map(|key| if key.1 == 0 { slice } else { key.1 }).collect(),
            context: merged.keys().map(|key| key.2).collect(),
            code: merged.keys().map(|key| key.3).collect(),

            value: merged.values().map(|sums| sums.0).collect(),
            samples: merged.values().map(|sums| sums.1).collect(),
        }
    }

    fn contexts(&mut self) -> (Contexts, Vec<Thread<'p>>) {
        let (profile, used) = (self.profile, self.contexts.items.clone());
        let (tracks, track_of): (Vec<_>, Vec<_>) = (profile.tracks().collect(), profile.context_tracks().collect());
        let (mut threads, mut contexts) = (Numbering::new(), Contexts::default());
        contexts.thread = used.iter().map(|&context| threads.number(track_of[context as usize])).collect();
        contexts.category = used.iter().map(|&context| profile.category(context)).collect();
        for axis in profile.axes().into_iter().filter(|axis| !axis.is_call_stack()) {
            let keys: Vec<_> = profile.context_keys(&axis).collect();
            let packed = used.iter().map(|&context| match keys[context as usize] {
                Key::Label(label) => i64::from(self.label(label, None)),
                Key::Path(node) => -i64::from(self.path(node)),
            });
            contexts.keys.insert(axis.to_string(), packed.collect());
        }
        (contexts, threads.items.iter().map(|&track| tracks[track as usize].into()).collect())
    }
}
