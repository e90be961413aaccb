//! The events that pass a query's filters.

use ascribe_model::{Unit, metric, state};
use rustc_hash::FxHashMap;

use crate::events::{Row, Series};
use crate::query::Condition;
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
        if window != Window::ALL && self.span.is_none() && self.series.iter().any(|series| series.count() > 0) {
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
            stacks.iter_mut().zip(paths()).for_each(|(passes, matches)| *passes &= matches == *keep);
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

    /// The event at `index`, with the value of the selected metric and before the window is applied.
    #[inline]
    fn row(&self, series: &Series, index: usize) -> Row {
        let row = series.row(index);
        Row { value: if self.counts_samples { row.samples } else { row.value }, ..row }
    }

    #[inline]
    fn portion(&self, row: &Row) -> i64 {
        let value = self.window.portion(row.time, row.duration, row.value);
        if value != 0 && self.stacks.as_ref().is_none_or(|stacks| stacks[row.code as usize]) { value } else { 0 }
    }

    /// Calls `visit` with each selected event and the part of its value that is inside the window.
    #[inline]
    pub fn for_each(&self, mut visit: impl FnMut(&Row, i64)) {
        let Some(series) = self.series else { return };
        for index in 0..series.count() {
            let row = self.row(series, index);
            let value = self.portion(&row);
            if value != 0 && self.contexts[row.context as usize] == Verdict::Keep {
                visit(&row, value);
            }
        }
    }

    pub fn sums(&self) -> Sums {
        let mut sums = Sums::default();
        let Some(series) = self.series else { return sums };
        for index in 0..series.count() {
            let row = self.row(series, index);
            sums.whole += row.value;
            match self.contexts[row.context as usize] {
                Verdict::Keep => sums.kept += self.portion(&row),
                Verdict::Idle => sums.idle += self.portion(&row),
                Verdict::Drop => {}
            }
        }
        sums
    }

    pub(crate) fn by_context(&self) -> Vec<i64> {
        let mut sums = vec![0; self.contexts.len()];
        self.for_each(|row, value| sums[row.context as usize] += value);
        sums
    }

    /// The total under each name of a one-level axis, largest first.
    pub fn breakdown(&self, axis: &Axis) -> Vec<(LabelId, i64)> {
        let mut sums = FxHashMap::<LabelId, i64>::default();
        for (key, value) in self.profile.context_keys(axis).zip(self.by_context()) {
            if let (Key::Label(label), true) = (key, value != 0) {
                *sums.entry(label).or_default() += value;
            }
        }
        let mut sums: Vec<_> = sums.into_iter().collect();
        sums.sort_by_key(|&(label, value)| (-value, self.profile.labels.get(label).name));
        sums
    }
}
