//! What accelerators did: tables, a timeline of commands, and findings. A profile may have any part of the metrics.

mod idle;
mod lanes;
mod memory;
mod pacing;
mod power;
mod repeats;
mod sites;
mod statistics;
mod summary;
mod tables;
mod waste;

use ascribe_model::{device, metric};

pub use lanes::Commands;
pub(crate) use lanes::Links;
pub use sites::path_text;
pub use statistics::Statistics;
pub use summary::{Split, Summary};

use crate::findings::Finding;
use crate::{Axis, Profile, Query, QueryText, Selection, Window};

/// A profile with one of these has used a device.
const METRICS: [&str; 6] = [
    metric::KERNEL_TIME,
    metric::LAUNCHES,
    metric::TRANSFER_BYTES,
    metric::COMPILE_TIME,
    metric::DEVICE_ALLOC,
    metric::ENERGY,
];

/// Its tables and findings need each event, and not only their sums.
pub(crate) fn is_metric(name: &str) -> bool {
    METRICS.contains(&name)
}

/// An event, with its indexes looked up.
#[derive(Clone, Copy)]
struct Item {
    start: i64,
    end: i64,
    /// The part that is inside the window.
    value: i64,
    whole_value: i64,
    track: u32,
    /// Nodes of the forest.
    code: u32,
    kernel: u32,
    context: u32,
}

/// The events that are asked about.
#[derive(Clone, Copy)]
struct Scope<'p, 'q> {
    profile: &'p Profile,
    query: &'q Query,
    window: Window,
}

/// The parts of a path on the kernel axis.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place<'p> {
    device: &'p str,
    graph: Option<&'p str>,
    task: Option<&'p str>,
    name: &'p str,
}

impl<'p, 'q> Scope<'p, 'q> {
    /// Nothing for a profile without a device.
    fn new(profile: &'p Profile, query: &'q Query, window: Window) -> Option<Self> {
        let has = |name: &&str| profile.series_named(name).is_some_and(|series| !series.is_empty());
        METRICS.iter().any(has).then_some(Self { profile, query, window })
    }

    fn select(self, metric: &str) -> Option<Selection<'p>> {
        let mut selection = self.profile.select(&self.query.with_metric(metric)).ok()?;
        selection.window = self.window;
        Some(selection)
    }

    fn for_each(self, metric: &str, mut visit: impl FnMut(Item)) {
        let Some(selection) = self.select(metric) else { return };
        selection.for_each(|row, value| {
            let context = &self.profile.contexts[row.context as usize];
            visit(Item {
                start: row.time,
                end: row.time.saturating_add(row.duration),
                value,
                whole_value: row.value,
                track: context.track,
                code: self.profile.node_of(row.stack),
                kernel: context.kernel,
                context: row.context,
            });
        });
    }

    /// Each command's delay, from when its queue had finished the command before.
    fn for_each_dispatch(self, mut visit: impl FnMut(Item)) {
        let (unfiltered, mut runs) = (Query::default(), Vec::new());
        for metric in [metric::KERNEL_TIME, metric::TRANSFER_TIME] {
            let everything = Scope { query: &unfiltered, window: Window::ALL, ..self };
            everything.for_each(metric, |run| runs.push((run.track, run.start, run.end)));
        }
        runs.sort_unstable();
        self.for_each(metric::QUEUE_TIME, |delay| {
            let before = runs[..runs.partition_point(|run| (run.0, run.1) < (delay.track, delay.end))].last();
            let from = before.filter(|run| run.0 == delay.track).map_or(i64::MIN, |run| run.2);
            let free = self.window.intersect(Window { from, to: i64::MAX });
            let value = free.portion(delay.start, delay.end - delay.start, delay.whole_value);
            visit(Item { value: value.max(0), ..delay });
        });
    }

    /// In order of time.
    fn items(self, metrics: &[&str]) -> Vec<Item> {
        let mut items = Vec::new();
        metrics.iter().for_each(|metric| self.for_each(metric, |item| items.push(item)));
        items.sort_by_key(|item| item.start);
        items
    }

    /// Its host and its pid.
    fn process(self, track: u32) -> (&'p str, i64) {
        let track = &self.profile.tracks[track as usize].track;
        (&track.host, track.pid)
    }

    fn place(self, node: u32) -> Place<'p> {
        let names: Vec<_> =
            self.profile.path_to(node, &Axis::Kernel).map(|it| self.profile.labels.get(it).name).collect();
        let (name, group, device) = match names[..] {
            [name, group, .., device] => (name, Some(group), device),
            [name, device] => (name, None, device),
            _ => (names.first().copied().unwrap_or_default(), None, ""),
        };
        let is_graph = [
            device::COPY_IN,
            device::COPY_OUT,
            device::COPY_ON_DEVICE,
            device::FILL,
            device::ALLOCATION,
            device::EXECUTION,
        ]
        .contains(&name);
        let graph = group.map(|group| group.rsplit_once('.').filter(|_| !is_graph).map_or(group, |(graph, _)| graph));
        Place { device, graph, task: group.filter(|_| !is_graph), name }
    }
}

impl Profile {
    /// The labels from a node up to its root.
    fn path_to<'p>(&'p self, node: u32, axis: &'p Axis) -> impl Iterator<Item = crate::LabelId> + 'p {
        let nodes = std::iter::successors(Some(node), |&node| Some(self.forest.parent(node)));
        nodes.take_while(|&node| node != crate::forest::TOP).map(move |node| self.forest.label(node, axis))
    }
}

/// The query that shows `metric` under the call path that ends in `frame`.
fn showing(metric: &str, frame: Option<&str>) -> QueryText {
    let focus = frame.map(|name| format!("^{}$", regex::escape(name)));
    QueryText { metric: Some(metric.into()), focus, ..QueryText::default() }
}

/// They hold however short the run is.
pub(crate) fn findings(profile: &Profile, window: Window) -> Vec<Finding> {
    let query = Query::default();
    let Some(scope) = Scope::new(profile, &query, window) else { return Vec::new() };
    let mut findings = waste::findings(scope);
    if profile.span.is_some() {
        let commands = scope.items(&[metric::KERNEL_TIME, metric::TRANSFER_TIME]);
        let gaps = idle::Gaps::of_processes(scope, &commands);
        findings.extend(pacing::launch_bound(scope, &commands));
        findings.extend(pacing::waits_after_launches(scope, &gaps));
        findings.extend(idle::finding(scope, &gaps));
    }
    findings
}
