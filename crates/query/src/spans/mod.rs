//! Spans: timed invocations and scopes, each with a name, on one thread.

mod filter;
mod lanes;

use ascribe_model::metric;
use rustc_hash::FxHashMap;
use serde::Serialize;

pub(crate) use filter::{Inside, SpanFilter};
pub use lanes::{Mark, SpanLane};

use crate::distribution::Distribution;
use crate::{Axis, Key, LabelId, Profile, Query, Row, Selection};

/// The durations of the spans of one name, in nanoseconds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SpanStatistics<'p> {
    pub name: &'p str,
    pub count: usize,
    pub total: i64,
    pub p50: i64,
    pub p99: i64,
    pub max: i64,
}

impl Profile {
    /// The spans that pass the query's filters with some part, each counted whole. The largest total comes first.
    pub fn span_statistics(&self, query: &Query) -> Vec<SpanStatistics<'_>> {
        let Ok(spans) = self.select(&query.with_metric(metric::SPAN)) else { return Vec::new() };
        let mut by_name = FxHashMap::<u32, SpanStatistics>::default();
        for span in spans.durations().ranked() {
            let row = by_name.entry(span.group).or_insert_with(|| SpanStatistics {
                name: self.labels.get(LabelId(span.group)).name,
                count: span.count,
                ..SpanStatistics::default()
            });
            row.total = row.total.saturating_add(span.value);
            row.max = span.value;
            if span.is_percentile(50.0) {
                row.p50 = span.value;
            }
            if span.is_percentile(99.0) {
                row.p99 = span.value;
            }
        }
        let mut statistics: Vec<_> = by_name.into_values().collect();
        statistics.sort_by_key(|it| (-it.total, it.name));
        statistics
    }
}

impl Selection<'_> {
    /// With their names.
    fn spans(&self) -> impl Iterator<Item = (LabelId, Row)> {
        let names: Vec<_> = self.profile.context_keys(&Axis::Span).collect();
        self.events().filter_map(move |(row, _)| match names[row.context as usize] {
            Key::Label(name) => Some((name, row)),
            Key::Path(_) => None,
        })
    }

    /// Grouped by name.
    fn durations(&self) -> Distribution {
        Distribution::new(self.spans().map(|(name, row)| (name.0, row.duration)))
    }
}
