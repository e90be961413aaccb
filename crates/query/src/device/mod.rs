//! What accelerators did: tables, a timeline of commands, and findings. A profile may have any part of the metrics.

mod buffers;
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
use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;

pub use lanes::Commands;
pub(crate) use lanes::Links;
pub use sites::path_text;
pub use statistics::Statistics;
pub use summary::{Split, Summary};

use crate::findings::Finding;
use crate::sorter::{Sorted, Sorter};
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

/// These come only beside one of [`METRICS`].
const OTHER_METRICS: [&str; 7] = [
    metric::TRANSFERS,
    metric::TRANSFER_TIME,
    metric::QUEUE_TIME,
    metric::DEVICE_WAIT,
    metric::DEVICE_FREED,
    metric::GRAPH_TIME,
    metric::SYSTEM_ENERGY,
];

pub(crate) fn is_metric(name: &str) -> bool {
    METRICS.contains(&name)
}

/// Whether the tables or findings need each event of a metric, and not only their sums.
pub(crate) fn needs_events(name: &str, has_device: bool) -> bool {
    is_metric(name) || OTHER_METRICS.contains(&name) || has_device && idle::DOINGS.iter().any(|it| it.0 == name)
}

/// An event, with its indexes looked up.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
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
    /// Its index among the metrics that were asked for.
    metric: usize,
}

fn by_start(item: &Item) -> (i64, i64) {
    (item.start, 0)
}

fn by_track_and_start(item: &Item) -> (i64, i64) {
    (item.track.into(), item.start)
}

/// What runs on a queue.
const COMMANDS: [&str; 2] = [metric::KERNEL_TIME, metric::TRANSFER_TIME];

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

    /// Calls `visit` with each event of these metrics, in no order.
    fn visit(self, metrics: &[&str], mut visit: impl FnMut(Item)) {
        for (metric, name) in metrics.iter().enumerate() {
            let Some(selection) = self.select(name) else { continue };
            for (row, value) in selection.events() {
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
                    metric,
                });
            }
        }
    }

    /// Where keys are equal, in the order of `metrics`.
    fn sorted(self, metrics: &[&str], key: fn(&Item) -> (i64, i64)) -> Sorted<Item> {
        let mut sorter = Sorter::new(key);
        self.visit(metrics, |item| sorter.push(item));
        sorter.finish()
    }

    /// Each command's delay, from when its queue had finished the command before.
    fn dispatches(self) -> impl Iterator<Item = Item> {
        let (window, everything) = (self.window, Scope { query: &Query::default(), window: Window::ALL, ..self });
        let mut runs = everything.sorted(&COMMANDS, |run| (run.start, run.end)).iter().peekable();
        let mut last_ends = FxHashMap::default();
        self.sorted(&[metric::QUEUE_TIME], |delay| (delay.end, 0)).iter().map(move |delay| {
            while let Some(run) = runs.next_if(|run| run.start < delay.end) {
                last_ends.insert(run.track, run.end);
            }
            let from = last_ends.get(&delay.track).copied().unwrap_or(i64::MIN);
            let free = window.intersect(Window { from, to: i64::MAX });
            let value = free.portion(delay.start, delay.end - delay.start, delay.whole_value);
            Item { value: value.max(0), ..delay }
        })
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
        let gaps = idle::Gaps::new(scope);
        findings.extend(pacing::launch_bound(scope));
        findings.extend(pacing::waits_after_launches(scope, &gaps));
        findings.extend(idle::finding(scope, &gaps));
    }
    findings
}
