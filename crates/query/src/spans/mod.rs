//! Spans: timed invocations and scopes, each with a name, on one thread.

mod filter;
mod lanes;

use ascribe_model::metric;
use rustc_hash::FxHashMap;
use serde::Serialize;

pub(crate) use filter::{Inside, SpanFilter};
pub use lanes::{Mark, SpanLane};

use crate::{Axis, Key, LabelId, Profile, Query, Row, Selection};

/// The durations of the spans of one name, in nanoseconds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SpanStatistics<'p> {
    pub name: &'p str,
    pub count: usize,
    pub total: i64,
    pub p50: i64,
    pub p99: i64,
    pub max: i64,
}

/// The shortest of `sorted` that `percent` of them do not exceed.
fn percentile(sorted: &[i64], percent: f64) -> i64 {
    let rank = (sorted.len() as f64 * percent / 100.0).ceil() as usize;
    sorted[rank.clamp(1, sorted.len()) - 1]
}

impl Profile {
    /// The spans that pass the query's filters with some part, each counted whole. The largest total comes first.
    pub fn span_statistics(&self, query: &Query) -> Vec<SpanStatistics<'_>> {
        let Ok(spans) = self.select(&query.with_metric(metric::SPAN)) else { return Vec::new() };
        let summary = |(name, sorted): (LabelId, Vec<i64>)| SpanStatistics {
            name: self.labels.get(name).name,
            count: sorted.len(),
            total: sorted.iter().fold(0, |sum, &duration| sum.saturating_add(duration)),
            p50: percentile(&sorted, 50.0),
            p99: percentile(&sorted, 99.0),
            max: percentile(&sorted, 100.0),
        };
        let mut statistics: Vec<_> = spans.sorted_durations().into_iter().map(summary).collect();
        statistics.sort_by_key(|it| (-it.total, it.name));
        statistics
    }
}

impl Selection<'_> {
    fn for_each_span(&self, mut visit: impl FnMut(LabelId, &Row)) {
        let names: Vec<_> = self.profile.context_keys(&Axis::Span).collect();
        self.for_each(|row, _| {
            if let Key::Label(name) = names[row.context as usize] {
                visit(name, row);
            }
        });
    }

    fn sorted_durations(&self) -> FxHashMap<LabelId, Vec<i64>> {
        let mut durations = FxHashMap::<_, Vec<_>>::default();
        self.for_each_span(|name, row| durations.entry(name).or_default().push(row.duration));
        durations.values_mut().for_each(|list| list.sort_unstable());
        durations
    }
}
