//! The events that pass a query's filters.

use ascribe_model::{Unit, metric, state};
use rustc_hash::FxHashMap;

use crate::events::{Row, STACKS_PER_SHARD, Series, Shard};
use crate::profile::Context;
use crate::query::Condition;
use crate::spans::Inside;
use crate::{Axis, Key, LabelId, Profile, Query, QueryError, Window};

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
    series: Option<&'p Series>,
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
}

impl Profile {
    pub fn select(&self, query: &Query) -> Result<Selection<'_>, QueryError> {
        let metrics = self.metrics();
        let metric = match &query.text.metric {
            None => metrics.first().copied().unwrap_or(metric::SAMPLES),
            Some(name) => metrics.iter().copied().find(|known| known == name).ok_or_else(|| QueryError::Metric {
                name: name.clone(),
                present: metrics.iter().map(|&name| name.into()).collect(),
            })?,
        };
        let window = query.window(self.origin)?;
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
            series: stored.or(self.sampled()),
            counts_samples: stored.is_none(),
            contexts: self
                .contexts
                .iter()
                .map(|context| if is_idle(context) { Verdict::Idle } else { Verdict::Keep })
                .collect(),
            stacks: None,
            inside: query.spans.as_ref().map(|spans| spans.inside(self, metric, window)).transpose()?,
        };
        query.conditions.iter().for_each(|condition| selection.apply(condition));
        Ok(selection)
    }

    /// All of one metric in a window, if the profile has it.
    pub(crate) fn select_metric(&self, metric: &str, window: Window) -> Option<Selection<'_>> {
        let mut query = Query::default().with_metric(metric);
        query.text.idle = true;
        self.select(&query).ok().map(|selection| Selection { window, ..selection })
    }
}

impl Selection<'_> {
    fn apply(&mut self, Condition { axis, pattern, keep }: &Condition) {
        let Profile { labels, forest, .. } = self.profile;
        let paths = || forest.paths_with(axis, labels.matcher(pattern));
        if axis.is_call_stack() {
            let stacks = self.stacks.get_or_insert_with(|| vec![true; forest.count()]);
            let paths = paths();
            (0..).zip(stacks).for_each(|(stack, passes)| *passes &= paths[forest.node_of(stack) as usize] == *keep);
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

    /// Calls `visit` with each event that passes the filters on time and stacks, and its part inside the window.
    #[inline]
    fn scan(&self, shard: &Shard, mut visit: impl FnMut(&Row, i64)) {
        let (counts_samples, stacks) = (self.counts_samples, self.stacks.as_deref());
        shard.for_each(|row| {
            let row = Row { value: if counts_samples { row.samples } else { row.value }, ..row };
            let value = self.portion(&row, row.value);
            if value != 0 && stacks.is_none_or(|stacks| stacks[row.stack as usize]) {
                visit(&row, value);
            }
        });
    }

    #[inline]
    fn for_each_in(&self, shard: &Shard, mut visit: impl FnMut(&Row, i64)) {
        let verdicts = &self.contexts[..];
        self.scan(shard, |row, value| {
            if verdicts[row.context as usize] == Verdict::Keep {
                visit(row, value);
            }
        });
    }

    /// Calls `visit` with each selected event and the part of its value that is inside the window.
    #[inline]
    pub fn for_each(&self, mut visit: impl FnMut(&Row, i64)) {
        self.shards().for_each(|shard| self.for_each_in(shard, &mut visit));
    }

    /// The forest's nodes that selected call stacks end in, with their totals, in no order.
    pub(crate) fn by_node(&self) -> impl Iterator<Item = (u32, i64)> {
        let sum_shard = |found: &mut Vec<_>, shard: &Shard| {
            let (mut sums, mut last_stack) = (vec![0; STACKS_PER_SHARD], 0);
            self.for_each_in(shard, |row, value| {
                sums[row.stack as usize % STACKS_PER_SHARD] += value;
                last_stack = row.stack;
            });
            let stacks = (last_stack - last_stack % STACKS_PER_SHARD as u32..).zip(sums).filter(|&(_, sum)| sum != 0);
            found.extend(stacks.map(|(stack, sum)| (self.profile.forest.node_of(stack), sum)));
        };
        self.series.map(|series| series.fold_shards(Vec::new(), sum_shard)).into_iter().flatten().flatten()
    }

    fn shards(&self) -> impl Iterator<Item = &Shard> {
        self.series.into_iter().flat_map(|series| &series.shards)
    }

    pub fn sums(&self) -> Sums {
        let mut sums = Sums { whole: self.unfiltered(Window::ALL).sum(), ..Sums::default() };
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
        let sums = self.series.into_iter().flat_map(|series| &series.by_context);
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
            sums.iter_mut().zip(self.unfiltered(self.window)).for_each(|(sum, value)| *sum = value);
        } else {
            self.shards().for_each(|shard| self.scan(shard, |row, value| sums[row.context as usize] += value));
        }
        sums
    }

    fn unfiltered(&self, window: Window) -> impl Iterator<Item = i64> {
        let sums = self.series.into_iter().flat_map(move |series| series.by_context_in(window));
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
