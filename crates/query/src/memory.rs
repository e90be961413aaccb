//! A program's memory over time, and the call paths under which it grows.

use std::collections::BTreeMap;

use ascribe_model::{SymbolKind, Unit, metric};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::amount::{duration, human, percent, share};
use crate::findings::Finding;
use crate::levels::checkpoints;
use crate::{Axis, LabelId, Profile, QueryText, Row, Window, forest};

/// Less is within what sampling and a warming cache explain.
const LEAST_GROWTH: i64 = 8 << 20;
const LEAST_GROWTH_SHARE: f64 = 0.05;
const MOST_GROWING_PATHS: usize = 3;
const NEAR_LIMIT: f64 = 0.9;
const JDK_PACKAGES: [&str; 5] = ["java.", "javax.", "jdk.", "sun.", "com.sun."];
const ALLOCATORS: [&str; 5] = ["libc.", "libc-", "libstdc++", "libjemalloc", "libtcmalloc"];

/// Each series has a value for each of the `times`, in bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct MemoryOverTime<'p> {
    /// Nanoseconds since the Unix epoch.
    pub times: Vec<i64>,
    /// By metric.
    pub levels: BTreeMap<&'static str, Vec<i64>>,
    /// What `resident` is made of.
    pub parts: BTreeMap<&'p str, Vec<i64>>,
}

impl Profile {
    /// The level at each of the `times`, for each group of changes.
    fn levels_by<K: Ord>(
        &self,
        metric: &str,
        times: &[i64],
        mut group_of: impl FnMut(&Row) -> K,
    ) -> BTreeMap<K, Vec<i64>> {
        let mut groups = BTreeMap::new();
        let Some(selection) = self.select_metric(metric, Window::ALL) else { return groups };
        for row in selection.changes() {
            let levels = groups.entry(group_of(&row)).or_insert_with(|| vec![0; times.len()]);
            for level in &mut levels[times.partition_point(|&time| time <= row.time)..] {
                *level += row.value;
            }
        }
        groups
    }

    /// The part of `range` in which levels are known. A long event can reach back into a chunk that has been deleted.
    fn with_levels(&self, range: Window) -> Window {
        let selections = metric::LEVELS.iter().filter_map(|metric| self.select_metric(metric, Window::ALL));
        let first = selections.filter_map(|selection| selection.changes().map(|row| row.time).min()).min();
        Window { from: first.map_or(range.from, |first| range.from.max(first + 1).min(range.to)), ..range }
    }

    /// Nothing unless the resident size was recorded.
    pub fn memory_over_time(&self, window: Window) -> Option<MemoryOverTime<'_>> {
        let range =
            self.span.map(|span| self.with_levels(span.intersect(window))).filter(|range| range.length() > 0)?;
        self.series_named(metric::RESIDENT)?;
        let times = checkpoints(range);
        let whole = |metric| Some((metric, self.levels_by(metric, &times, |_| metric).remove(metric)?));
        let levels = metric::LEVELS.into_iter().filter_map(whole).collect();
        let part_of = |row: &Row| self.labels.get(self.node(self.node_of(row.stack), &Axis::Code).1).name;
        Some(MemoryOverTime { parts: self.levels_by(metric::RESIDENT, &times, part_of), levels, times })
    }

    /// The frame that its author would look at: the youngest that is neither the JDK's nor an allocator's.
    pub fn own_frame(&self, mut node: u32) -> LabelId {
        let (mut best, mut best_rank) = (self.node(node, &Axis::Code).1, 0);
        while node != forest::TOP {
            let (parent, id) = self.node(node, &Axis::Code);
            let label = self.labels.get(id);
            let rank = match label.kind {
                Some(SymbolKind::Java) if JDK_PACKAGES.iter().any(|it| label.name.starts_with(it)) => 2,
                Some(SymbolKind::Java | SymbolKind::Python) => return id,
                Some(SymbolKind::Native) if !ALLOCATORS.iter().any(|it| label.module.starts_with(it)) => 1,
                _ => 0,
            };
            if rank > best_rank {
                (best, best_rank) = (id, rank);
            }
            node = parent;
        }
        best
    }
}

/// A program that starts, fills a cache or merely swings does not grow in each third of the time.
fn grows_steadily(levels: &[i64]) -> bool {
    let (first, last) = (levels[0], levels[levels.len() - 1]);
    let edges = [0, 1, 2, 3].map(|third| levels[(levels.len() - 1) * third / 3]);
    last - first >= LEAST_GROWTH && edges.windows(2).all(|pair| pair[1] - pair[0] >= (last - first) / 10)
}

fn growing_paths(profile: &Profile, metric: &str, what: &str, times: &[i64]) -> Vec<Finding> {
    let mut owners = FxHashMap::default();
    let owner_of =
        |row: &Row| *owners.entry(row.stack).or_insert_with(|| profile.own_frame(profile.node_of(row.stack)));
    let paths = profile.levels_by(metric, times, owner_of);
    let last = times.len() - 1;
    let total: i64 = paths.values().map(|levels| levels[last]).sum();
    let mut growing: Vec<_> = paths.into_iter().filter(|(_, levels)| grows_steadily(levels)).collect();
    growing.retain(|(_, levels)| share(levels[last] - levels[0], total) >= LEAST_GROWTH_SHARE);
    growing.sort_by_key(|(_, levels)| levels[0] - levels[last]);
    let finding = |(owner, levels): (LabelId, Vec<i64>)| {
        let (name, elapsed) = (profile.labels.get(owner).name, times[last] - times[0]);
        let per_minute = (share(levels[last] - levels[0], elapsed) * 60e9) as i64;
        let [first, last, per_minute] = [levels[0], levels[last], per_minute].map(|it| human(it, Unit::Bytes));
        let focus = Some(format!("^{}$", regex::escape(name)));
        Finding {
            rule: "memory-growth",
            sentence: format!(
                "{what} keeps growing under {name}: from {first} to {last} in {}, which is {per_minute} a minute.",
                duration(elapsed)
            ),
            saving: 0,
            advice: "If it is not meant to stay, find what holds on to it.".into(),
            view: "flame",
            query: QueryText { metric: Some(metric.into()), focus, ..QueryText::default() },
        }
    };
    growing.into_iter().take(MOST_GROWING_PATHS).map(finding).collect()
}

fn near_limit(memory: &MemoryOverTime) -> Option<Finding> {
    let pairs = memory.levels.get(metric::RESIDENT)?.iter().zip(memory.levels.get(metric::MEMORY_LIMIT)?);
    let (moment, (&resident, &limit)) =
        pairs.enumerate().filter(|(_, (_, limit))| **limit > 0).max_by_key(|(_, (resident, _))| **resident)?;
    let (part, levels) = memory.parts.iter().max_by_key(|(_, levels)| levels[moment])?;
    (share(resident, limit) >= NEAR_LIMIT).then(|| Finding {
        rule: "memory-limit",
        sentence: format!(
            "The program came near its cgroup's memory limit: {} was resident, {} of {}. The largest part was {part}, with {}.",
            human(resident, Unit::Bytes),
            percent(share(resident, limit)),
            human(limit, Unit::Bytes),
            human(levels[moment], Unit::Bytes)
        ),
        saving: 0,
        advice: "Past the limit, the kernel kills it.".into(),
        view: "timeline",
        query: QueryText { metric: Some(metric::RESIDENT.into()), ..QueryText::default() },
    })
}

pub(crate) fn findings(profile: &Profile, range: Window) -> Vec<Finding> {
    let times = checkpoints(profile.with_levels(range));
    let mut findings = Vec::from_iter(profile.memory_over_time(range).as_ref().and_then(near_limit));
    findings.extend(growing_paths(profile, metric::LIVE, "The live heap", &times));
    findings.extend(growing_paths(profile, metric::NATIVE_LIVE, "Native memory", &times));
    findings
}
