//! Sums a profile's events into the rows of the summary.

use std::collections::BTreeMap;

use ascribe_model::{device, metric};
use rustc_hash::FxHashMap;

use super::sites::Sites;
use super::summary::{Graph, Kernel, Split, Transfers, add};
use super::{Item, Place, Scope, Statistics};
use crate::distribution::Distribution;
use crate::{Axis, Selection};

/// Of one metric, by kernel path and call path: the count of events and their sum.
type Sums = FxHashMap<(u32, u32), (i64, i64)>;

pub(super) struct Tables<'p, 'q> {
    scope: Scope<'p, 'q>,
    sums: FxHashMap<&'static str, Sums>,
    places: FxHashMap<u32, Place<'p>>,
}

/// No metric, but derived from `queue-time`.
const DISPATCH: &str = "dispatch";
const TIMES: [&str; 4] = [metric::KERNEL_TIME, DISPATCH, metric::TRANSFER_TIME, metric::COMPILE_TIME];
const COUNTS: [&str; 2] = [metric::LAUNCHES, metric::TRANSFERS];
const OTHERS: [&str; 5] =
    [metric::QUEUE_TIME, metric::TRANSFER_BYTES, metric::ENERGY, metric::GRAPH_TIME, metric::DEVICE_WAIT];

impl Split {
    fn part(&mut self, metric: &str, name: &str) -> &mut Option<i64> {
        match (metric, name) {
            (metric::KERNEL_TIME | metric::LAUNCHES, _) => &mut self.kernel,
            (DISPATCH, _) => &mut self.dispatch,
            (metric::COMPILE_TIME, _) => &mut self.compile,
            (_, device::COPY_IN) => &mut self.copy_in,
            (_, device::COPY_OUT) => &mut self.copy_out,
            _ => &mut self.copy_on_device,
        }
    }
}

struct Row<'p> {
    place: Place<'p>,
    key: (u32, u32),
    events: i64,
    sum: i64,
}

impl<'p, 'q> Tables<'p, 'q> {
    pub fn new(scope: Scope<'p, 'q>) -> Self {
        let mut tables = Self { scope, sums: FxHashMap::default(), places: FxHashMap::default() };
        for metric in TIMES.into_iter().chain(COUNTS).chain(OTHERS) {
            let sums = tables.sums.entry(metric).or_default();
            let mut add = |Item { kernel, code, value, .. }| {
                let sum = sums.entry((kernel, code)).or_default();
                *sum = (sum.0 + 1, sum.1 + value);
            };
            if metric == DISPATCH {
                for delay in scope.dispatches() {
                    add(delay);
                }
            } else {
                scope.visit(&[metric], add);
            }
            for &(node, _) in sums.keys() {
                tables.places.entry(node).or_insert_with(|| scope.place(node));
            }
        }
        tables
    }

    fn rows(&self, metric: &str) -> impl Iterator<Item = Row<'p>> {
        self.sums[metric].iter().map(|(&key, &(events, sum))| Row { place: self.places[&key.0], key, events, sum })
    }

    /// Then a kind of command of which there was none amounts to zero.
    fn counts_everything(&self) -> bool {
        self.scope.profile.runs.iter().all(|run| run.sources.iter().any(|source| source == device::SOURCE))
    }

    pub fn split(&self, includes: impl Fn(&Place) -> bool) -> Split {
        let rows = |metric| self.rows(metric).filter(|row| includes(&row.place));
        let (mut split, mut counted) = (Split::default(), Split::default());
        for (split, metrics) in [(&mut split, &TIMES[..]), (&mut counted, &COUNTS)] {
            for metric in metrics {
                for row in rows(metric) {
                    add(split.part(metric, row.place.name), row.sum);
                }
            }
        }
        if self.counts_everything() {
            let Split { kernel, copy_in, copy_out, copy_on_device, compile, .. } = &mut split;
            let counts = [counted.kernel, counted.copy_in, counted.copy_out, counted.copy_on_device, None];
            let times = [kernel, copy_in, copy_out, copy_on_device, compile].into_iter().zip(counts);
            for (time, count) in times {
                if count.is_none() {
                    add(time, 0);
                }
            }
        }
        split
    }

    pub fn wait(&self) -> Option<i64> {
        self.rows(metric::DEVICE_WAIT).map(|row| row.sum).reduce(i64::saturating_add)
    }

    pub fn graphs(&self) -> Vec<Graph<'p>> {
        let names = self.places.values().filter_map(|place| place.graph);
        let none = self.counts_everything().then_some(0);
        let new = |name| Graph { name, bytes_in: none, bytes_out: none, ..Graph::default() };
        let mut graphs: BTreeMap<_, _> = names.map(|name| (name, new(name))).collect();
        for metric in [metric::TRANSFER_BYTES, metric::GRAPH_TIME] {
            for Row { place, events, sum, .. } in self.rows(metric) {
                let Some(graph) = place.graph.and_then(|name| graphs.get_mut(name)) else { continue };
                match place.name {
                    device::COPY_IN => add(&mut graph.bytes_in, sum),
                    device::COPY_OUT => add(&mut graph.bytes_out, sum),
                    device::EXECUTION => {
                        add(&mut graph.elapsed, sum);
                        add(&mut graph.executions, events);
                    }
                    _ => {}
                }
            }
        }
        let with_split = |graph: Graph<'p>| Graph { split: self.split(|it| it.graph == Some(graph.name)), ..graph };
        let mut graphs: Vec<_> = graphs.into_values().map(with_split).collect();
        graphs.sort_by_key(|graph| std::cmp::Reverse(graph.split.kernel));
        graphs
    }

    pub fn kernels(&self) -> Vec<Kernel<'p>> {
        let (profile, runs) = (self.scope.profile, self.scope.select(metric::KERNEL_TIME));
        let times = runs.iter().flat_map(Selection::events);
        let times = times.map(|(run, _)| (profile.contexts[run.context as usize].kernel, run.value));
        let (statistics, mut sites) = (Statistics::of(&Distribution::new(times)), Sites::new(profile, Axis::Line));
        let mut callers = BTreeMap::<_, BTreeMap<_, i64>>::new();
        let counter = if self.sums[metric::LAUNCHES].is_empty() { metric::KERNEL_TIME } else { metric::LAUNCHES };
        for Row { place, key: (node, code), events, sum } in self.rows(counter) {
            *callers.entry((place, node)).or_default().entry(sites.of(code)).or_default() +=
                if counter == metric::LAUNCHES { sum } else { events };
        }
        for &node in statistics.keys() {
            callers.entry((self.places[&node], node)).or_default();
        }
        let [time, queued, energy] = [metric::KERNEL_TIME, metric::QUEUE_TIME, metric::ENERGY].map(|metric| {
            let mut sums = FxHashMap::<u32, i64>::default();
            for row in self.rows(metric) {
                *sums.entry(row.key.0).or_default() += row.sum;
            }
            sums
        });
        let kernel = |((Place { device, graph, task, name }, node), callers): (_, BTreeMap<usize, i64>)| Kernel {
            device,
            graph,
            task,
            name,
            launches: callers.values().sum(),
            time: time.get(&node).copied(),
            queued: queued.get(&node).copied(),
            energy: energy.get(&node).copied(),
            statistics: statistics.get(&node).copied(),
            path: callers
                .iter()
                .map(|(&site, count)| (count, sites.frames(site)))
                .max()
                .map(|it| it.1)
                .unwrap_or_default(),
        };
        let mut kernels: Vec<_> = callers.into_iter().map(kernel).collect();
        kernels.sort_by_key(|kernel| std::cmp::Reverse((kernel.time, kernel.launches)));
        kernels
    }

    pub fn transfers(&self) -> Vec<Transfers<'p>> {
        let mut table = BTreeMap::<_, (Transfers, i64)>::new();
        for metric in [metric::TRANSFERS, metric::TRANSFER_BYTES, metric::TRANSFER_TIME] {
            for Row { place: Place { device, name, .. }, key, sum, .. } in self.rows(metric) {
                let (row, timed_bytes) =
                    table.entry((device, name)).or_insert((Transfers { device, name, ..Transfers::default() }, 0));
                match metric {
                    metric::TRANSFERS => add(&mut row.count, sum),
                    metric::TRANSFER_TIME => {
                        add(&mut row.time, sum);
                        *timed_bytes += self.sums[metric::TRANSFER_BYTES].get(&key).map_or(0, |bytes| bytes.1);
                    }
                    _ => add(&mut row.bytes, sum),
                }
            }
        }
        for Row { place, sum, .. } in self.rows(metric::QUEUE_TIME) {
            table.entry((place.device, place.name)).and_modify(|(row, _)| add(&mut row.queued, sum));
        }
        let with_bandwidth = |(row, bytes): (Transfers<'p>, i64)| {
            let time = row.time.filter(|&time| time > 0 && bytes > 0);
            Transfers { bandwidth: time.map(|time| (bytes as f64 * 1e9 / time as f64) as i64), ..row }
        };
        table.into_values().map(with_bandwidth).collect()
    }
}
