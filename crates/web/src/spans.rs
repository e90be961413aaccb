//! The answers about spans, which page/views/spans.js and page/parts/span-lanes.js show.

use ascribe_model::metric;
use ascribe_query::spans::Mark;
use ascribe_query::{Profile, Query, Window};
use serde::Serialize;

use crate::about::Thread;

const MAX_LANES: usize = 60;

#[derive(Serialize)]
pub(crate) struct Lane<'p> {
    thread: Thread<'p>,
    marks: Vec<Mark<'p>>,
}

/// The spans in `window` that pass the query's filters.
pub(crate) fn lanes<'p>(profile: &'p Profile, query: &Query, window: Window, resolution: i64) -> Vec<Lane<'p>> {
    let Ok(mut spans) = profile.select(&query.with_metric(metric::SPAN)) else { return Vec::new() };
    spans.window = spans.window.intersect(window);
    let tracks: Vec<_> = profile.tracks().collect();
    let lanes = spans.span_lanes(resolution, MAX_LANES).into_iter();
    lanes.map(|lane| Lane { thread: tracks[lane.track].into(), marks: lane.marks }).collect()
}
