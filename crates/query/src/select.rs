//! The events that pass a query's filters.

use ascribe_model::{Unit, metric, state};
use rustc_hash::FxHashMap;

use crate::events::{Row, STACKS_PER_SHARD, Series, Shard};
use crate::profile::Context;
use crate::query::Condition;
use crate::spans::Inside;
use crate::{Axis, Key, LabelId, Profile, Query, QueryError, Window, forest};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Keep,
    Idle,
    Drop,
}

pub struct Selection<'p> {
    pub profile: &'p Profile,
    pub metric: &'p str,
    pub unit: Unit,
    pub window: Window,
    /// Nothing in a profile without metrics.
    stored: Option<&'p Series>,
    /// Takes the place of what is stored, if that is the changes of a level.
    level: Option<Series>,
    /// Call stacks show no native or kernel frames.
    hides_native: bool,
    folds_idle: bool,
    counts_samples: bool,
    contexts: Vec<Verdict>,
    /// Nothing if no filter looks at call stacks.
    stacks: Option<Vec<bool>>,
    /// Nothing if no filter looks at spans.
    inside: Option<Inside>,
}

/// How a metric's whole total divides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sums {
    pub kept: i64,
    /// Passed the filters, and was folded away as idle.
    pub idle: i64,
    pub whole: i64,
    /// What `kept` would be without any filter: the whole, less the idle time that is folded away.
    pub keepable: i64,
}

impl Profile {
    pub fn select(&self, query: &Query) -> Result<Selection<'_>, QueryError> {
        self.select_in(query, self.window_of(query)?)
    }

    fn select_in(&self, query: &Query, window: Window) -> Result<Selection<'_>, QueryError> {
        let metrics = self.metrics();
        let metric = match &query.text.metric {
            None => metrics.first().copied().unwrap_or(metric::SAMPLES),
            Some(name) => metrics.iter().copied().find(|known| known == name).ok_or_else(|| QueryError::Metric {
                name: name.clone(),
                present: metrics.iter().map(|&name| name.into()).collect(),
            })?,
        };
        if window != Window::ALL && self.span.is_none() && self.series.iter().any(|series| !series.is_empty()) {
            return Err(QueryError::Untimed);
        }
        let stored = self.series_named(metric);
        let is_idle = |context| query.folds_idle() && self.state(context) == Some(state::IDLE);
        let mut selection = Selection {
            profile: self,
            metric,
            unit: stored.map_or(Unit::Count, |series| series.unit),
            window,
            stored: stored.or(self.sampled()),
            level: stored.filter(|_| metric::LEVELS.contains(&metric)).map(|changes| self.level_in(changes, window)),
            hides_native: query.text.java,
            folds_idle: query.folds_idle(),
            counts_samples: stored.is_none(),
            contexts: self
                .contexts
                .iter()
                .map(|context| if is_idle(context) { Verdict::Idle } else { Verdict::Keep })
                .collect(),
            stacks: None,
            inside: query.spans.as_ref().map(|spans| spans.inside(self, metric, window)).transpose()?,
        };
        for condition in &query.conditions {
            selection.apply(condition);
        }
        Ok(selection)
    }

    /// All of one metric in a window, if the profile has it.
    pub(crate) fn select_metric(&self, metric: &str, window: Window) -> Option<Selection<'_>> {
        let mut query = Query::default().with_metric(metric);
        query.text.idle = true;
        self.select_in(&query, if self.span.is_some() { window } else { Window::ALL }).ok()
    }
}

impl Selection<'_> {
    fn series(&self) -> Option<&Series> {
        self.level.as_ref().or(self.stored)
    }

    /// Whether a node of a path on `axis` is left out.
    #[inline]
    pub fn hides(&self, node: u32, axis: &Axis) -> bool {
        let Profile { labels, forest, .. } = self.profile;
        self.hides_native && axis.is_call_stack() && labels.get(forest.label(node, axis)).is_native()
    }

    /// The node that is shown for a call stack: its own, or the nearest above it that is not hidden.
    #[inline]
    pub fn shown_node(&self, stack: u32) -> u32 {
        let mut node = self.profile.node_of(stack);
        while self.hides(node, &Axis::Code) {
            node = self.profile.forest.parent(node);
        }
        if node == forest::TOP { forest::NO_JAVA_FRAME } else { node }
    }

    pub fn is_level(&self) -> bool {
        self.level.is_some()
    }

    /// A level's changes up to the window's end, as far as they pass the other filters.
    pub fn changes(&self) -> impl Iterator<Item = Row> {
        let rows = self.stored.into_iter().flat_map(|series| &series.shards).flat_map(Shard::rows);
        rows.filter(|row| {
            row.time < self.window.to
                && self.admits(row.context as usize)
                && self.stacks.as_ref().is_none_or(|stacks| stacks[row.stack as usize])
        })
    }

    fn apply(&mut self, Condition { axis, pattern, keep }: &Condition) {
        let Profile { labels, forest, .. } = self.profile;
        let paths = || forest.paths_with(axis, labels.matcher(pattern));
        if axis.is_call_stack() {
            let stacks = self.stacks.get_or_insert_with(|| vec![true; forest.count()]);
            let paths = paths();
            for (stack, passes) in (0..).zip(stacks) {
                *passes &= paths[forest.node_of(stack) as usize] == *keep;
            }
            return;
        }
        let (mut label_matches, mut path_matches) = (labels.matcher(pattern), None);
        for (verdict, key) in self.contexts.iter_mut().zip(self.profile.context_keys(axis)) {
            let matches = match key {
                Key::Label(label) => label_matches(label),
                Key::Path(node) => path_matches.get_or_insert_with(paths)[node as usize],
            };
            if matches != *keep {
                *verdict = Verdict::Drop;
            }
        }
    }

    /// The stretches of time in which an event counts.
    #[inline]
    pub(crate) fn windows_of(&self, row: &Row) -> &[Window] {
        self.inside.as_ref().map_or(std::slice::from_ref(&self.window), |inside| inside.around(row))
    }

    /// The part of an `amount` of an event that lies inside the window and the chosen spans.
    #[inline]
    pub fn portion(&self, row: &Row, amount: i64) -> i64 {
        let part = |window: &Window| window.intersect(self.window).portion(row.time, row.duration, amount);
        match &self.inside {
            None => self.window.portion(row.time, row.duration, amount),
            Some(inside) => {
                inside.around(row).iter().filter(|it| it.intersect(self.window).length() > 0).map(part).sum()
            }
        }
    }

    /// An event that passes the filters on time and stacks, with the part of its value that is inside the window.
    #[inline]
    fn narrow(&self, row: Row) -> Option<(Row, i64)> {
        let row = Row { value: if self.counts_samples { row.samples } else { row.value }, ..row };
        let value = self.portion(&row, row.value);
        (value != 0 && self.stacks.as_ref().is_none_or(|stacks| stacks[row.stack as usize])).then_some((row, value))
    }

    #[inline]
    fn filter(&self, rows: impl Iterator<Item = Row>) -> impl Iterator<Item = (Row, i64)> {
        rows.filter(|row| self.admits(row.context as usize)).filter_map(|row| self.narrow(row))
    }

    /// Each selected event or sum of events, and the part of its value that is inside the window.
    #[inline]
    pub fn rows(&self) -> impl Iterator<Item = (Row, i64)> {
        self.filter(self.shards().flat_map(Shard::rows))
    }

    /// Like [`Self::rows`], but never sums, for the metrics that keep a log.
    pub(crate) fn events(&self) -> Box<dyn Iterator<Item = (Row, i64)> + '_> {
        match self.series().and_then(|series| series.log.as_ref()) {
            Some(log) => Box::new(self.filter(log.iter())),
            None => Box::new(self.rows()),
        }
    }

    /// The forest's nodes that selected call stacks end in, with their totals, in no order.
    pub(crate) fn by_node(&self) -> impl Iterator<Item = (u32, i64)> {
        let sum_shard = |found: &mut Vec<_>, shard: &Shard| {
            let (mut sums, mut last_stack) = (vec![0; STACKS_PER_SHARD], 0);
            for (row, value) in self.filter(shard.rows()) {
                sums[row.stack as usize % STACKS_PER_SHARD] += value;
                last_stack = row.stack;
            }
            let stacks = (last_stack - last_stack % STACKS_PER_SHARD as u32..).zip(sums).filter(|&(_, sum)| sum != 0);
            found.extend(stacks.map(|(stack, sum)| (self.shown_node(stack), sum)));
        };
        self.series().map(|series| series.fold_shards(Vec::new(), sum_shard)).into_iter().flatten().flatten()
    }

    /// The selected totals by `key`, in no order. A key may come more than once.
    pub(crate) fn by_key(&self, key: impl Fn(&Row) -> u64 + Sync) -> Vec<(u64, i64)> {
        let sum_shard = |found: &mut Vec<_>, shard: &Shard| {
            let mut sums = FxHashMap::<u64, i64>::default();
            for (row, value) in self.filter(shard.rows()) {
                *sums.entry(key(&row)).or_default() += value;
            }
            found.extend(sums);
        };
        self.series().map(|series| series.fold_shards(Vec::new(), sum_shard)).unwrap_or_default().concat()
    }

    fn shards(&self) -> impl Iterator<Item = &Shard> {
        self.series().into_iter().flat_map(|series| &series.shards)
    }

    pub fn sums(&self) -> Sums {
        let mut sums = Sums::default();
        for (context, value) in self.profile.contexts.iter().zip(self.unfiltered(Window::ALL)) {
            sums.whole += value;
            if !self.folds_idle || self.profile.state(context) != Some(state::IDLE) {
                sums.keepable += value;
            }
        }
        for (verdict, value) in self.contexts.iter().zip(self.before_verdicts()) {
            match verdict {
                Verdict::Keep => sums.kept += value,
                Verdict::Idle => sums.idle += value,
                Verdict::Drop => {}
            }
        }
        sums
    }

    /// Whether a context passes the filters that do not look at time or stacks.
    pub(crate) fn admits(&self, context: usize) -> bool {
        self.contexts[context] == Verdict::Keep
    }

    /// The mean value of a sample, or zero for a metric that is not sampled.
    pub(crate) fn sample_weight(&self) -> f64 {
        let sums = self.series().into_iter().flat_map(|series| &series.by_context);
        let (value, samples) = sums.fold((0, 0), |all, sum| (all.0 + sum.0, all.1 + sum.1));
        if self.counts_samples { 1.0 } else { crate::amount::share(value, samples).abs() }
    }

    /// Each context of the profile, in order, with its selected total.
    pub(crate) fn by_context(&self) -> impl Iterator<Item = (&Context, i64)> {
        let values = self.contexts.iter().zip(self.before_verdicts());
        self.profile
            .contexts
            .iter()
            .zip(values.map(|(&verdict, value)| if verdict == Verdict::Keep { value } else { 0 }))
    }

    /// Each context's total under the filters on time and stacks.
    fn before_verdicts(&self) -> Vec<i64> {
        let mut sums = vec![0; self.contexts.len()];
        if self.stacks.is_none() && self.inside.is_none() {
            for (sum, value) in sums.iter_mut().zip(self.unfiltered(self.window)) {
                *sum = value;
            }
        } else {
            for (row, value) in self.shards().flat_map(Shard::rows).filter_map(|row| self.narrow(row)) {
                sums[row.context as usize] += value;
            }
        }
        sums
    }

    fn unfiltered(&self, window: Window) -> impl Iterator<Item = i64> {
        let sums = self.series().into_iter().flat_map(move |series| series.by_context_in(window));
        sums.map(|(value, samples)| if self.counts_samples { samples } else { value })
    }

    /// The total under each name of a one-level axis, largest first.
    pub fn breakdown(&self, axis: &Axis) -> Vec<(LabelId, i64)> {
        let mut sums = FxHashMap::<LabelId, i64>::default();
        for (context, value) in self.by_context().filter(|&(_, value)| value != 0) {
            if let Key::Label(label) = self.profile.key(context, axis) {
                *sums.entry(label).or_default() += value;
            }
        }
        let mut sums: Vec<_> = sums.into_iter().collect();
        sums.sort_by_key(|&(label, value)| (-value, self.profile.labels.get(label).name));
        sums
    }
}
