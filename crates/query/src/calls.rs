//! Exact counts of calls beside the time of a sampled profile of the same program.

use ascribe_model::{Unit, metric};
use serde::Serialize;

use crate::{Axis, Cost, Direction, LabelId, Labels, Outline, OutlineRow, Profile, Query, Tree};

/// How often a method or a context was called, and the nanoseconds of each call, if it was sampled too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct PerCall {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub self_per_call: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_per_call: Option<f64>,
}

impl PerCall {
    pub fn new(calls: i64, time: Cost) -> Self {
        let each = |time: i64| (calls > 0).then(|| time as f64 / calls as f64);
        let is_sampled = time.total > 0;
        Self {
            calls: (calls > 0).then_some(calls),
            self_per_call: each(time.own).filter(|_| is_sampled),
            total_per_call: each(time.total).filter(|_| is_sampled),
        }
    }
}

impl Profile {
    /// The name of the metric that a query asks for, which the profile may lack.
    pub fn metric_of<'a>(&'a self, query: &'a Query) -> &'a str {
        query.text.metric.as_deref().or(self.metrics().first().copied()).unwrap_or(metric::SAMPLES)
    }

    /// The query's filters on `calls` and on a metric of time, if the profile has both and one is the query's own.
    ///
    /// Counts and times come from different runs, so no stretch of time applies to both.
    pub fn calls_and_time(&self, query: &Query) -> Option<[Query; 2]> {
        let text = &query.text;
        let is_whole = text.from.is_none() && text.to.is_none() && query.spans.is_none();
        self.series_named(metric::CALLS).filter(|calls| is_whole && !calls.is_empty())?;
        let time = match self.metric_of(query) {
            metric::CALLS => self.sampled(),
            name => self.series_named(name).filter(|_| name == metric::CPU || name == metric::WALL),
        };
        let time = time.filter(|time| time.unit == Unit::Nanoseconds)?;
        Some([metric::CALLS, &time.name].map(|name| query.with_metric(name)))
    }
}

/// By label, from trees by [`Axis::Code`].
pub fn per_method(calls: &Tree, time: &Tree, labels: &Labels) -> Vec<PerCall> {
    let [calls, time] = [calls, time].map(|tree| tree.costs_by(labels.count(), |label| Some(label.index())));
    calls.into_iter().zip(time).map(|(calls, time)| PerCall::new(calls.own, time)).collect()
}

/// Whether a tree on these axes has the same paths in two runs of a program.
pub fn has_comparable_paths(by: &[Axis]) -> bool {
    by.last() == Some(&Axis::Code) && by.iter().all(|axis| matches!(axis, Axis::Code | Axis::Thread))
}

/// The calls in the context of each of an outline's rows, which lie in preorder below its root.
///
/// `counts` is the same outline of a tree of `calls`. A frame that was sampled and is never counted, such as a lambda's
/// class or a stub, is passed over.
pub fn per_context(rows: &[OutlineRow], counts: Outline, labels: &Labels) -> Vec<PerCall> {
    let (direction, is_counted) = (counts.direction(), counts.labels_present(labels));
    let mut slots = vec![u32::MAX; labels.count()];
    // For each depth, the candidates for the next row there. A frame that is passed over shares its parent's.
    let (mut levels, mut level_at) = (vec![counts.split(0, &mut slots)], vec![0]);
    let mut find = |index: usize, label: LabelId, depth: usize| {
        level_at.truncate(depth);
        let level = *level_at.last()?;
        levels.truncate(level + 1);
        if !is_counted[label.index()] {
            level_at.push(level);
            return None;
        }
        let found = levels[level].iter().find(|child| child.row(0).label == label);
        let has_children = rows.get(index + 1).is_some_and(|next| next.depth as usize > depth);
        let (row, children) =
            (found.map(|it| it.row(0)), found.filter(|_| has_children).map(|it| it.split(0, &mut slots)));
        levels.push(children.unwrap_or_default());
        level_at.push(level + 1);
        row.map(|row| if direction == Direction::Down { row.own } else { row.total })
    };
    let count = |(index, row): (usize, &OutlineRow)| {
        let calls = if row.depth == 0 { None } else { find(index, row.label, row.depth as usize) };
        PerCall::new(calls.unwrap_or(0), Cost { own: row.own, total: row.total })
    };
    rows.iter().enumerate().map(count).collect()
}
