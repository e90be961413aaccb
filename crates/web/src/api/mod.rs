//! Answers the page's questions. Every answer is bounded by what can be drawn.

mod costs;
mod questions;
mod source;
mod trees;

use std::sync::Arc;

use ascribe_model::metric;
use ascribe_query::timeline::Buckets;
use ascribe_query::{Axis, Profile, Query, QueryError, Recursion, Tree, findings};
use serde_json::{Value, json};

use crate::about::{About, Range, Thread};
use crate::{Base, Sources, spans};
use questions::{Chart, Question, Request};
use trees::Trees;

const MAX_ROWS: usize = 20_000;
const MAX_BUCKETS: usize = 2_000;
const MAX_TRACKS: usize = 1_000;

/// A profile that answers the page's questions.
pub struct Viewer {
    profile: Profile,
    title: String,
    sources: Sources,
    base: Option<Base>,
    trees: Trees,
}

impl Viewer {
    pub fn new(profile: Profile, title: String, sources: Sources, base: Option<Base>) -> Self {
        Self { profile, title, sources, base, trees: Trees::default() }
    }

    /// Builds the tree that the first picture needs.
    pub(crate) fn prepare(&self) {
        let _ = self.tree(&Query::default(), &[Axis::Code], Recursion::Keep);
    }

    pub(crate) fn answer(&self, request: Request) -> Result<Value, QueryError> {
        let (profile, query) = (&self.profile, Query::parse(request.query)?);
        Ok(match request.question {
            Question::About => json!(About::new(profile, &self.title, self.base.as_ref())),
            Question::Sums => {
                let selection = profile.select(&query)?;
                let (sums, range) = (selection.sums(), Range::of(profile, selection.window));
                json!({
                    "metric": selection.metric, "unit": selection.unit, "range": range,
                    "total": sums.kept, "idle": sums.idle, "unfiltered": sums.keepable,
                })
            }
            Question::Metrics => json!(profile.metric_totals(&query)?),
            Question::Findings => {
                let window = profile.window_of(&query)?;
                json!({ "list": findings::find(profile, window), "absence": findings::absence(profile, window), "fixed": false })
            }
            Question::Split => json!(profile.select(&query)?.split()),
            Question::Activity(chart) => {
                let buckets = self.buckets(&chart);
                let lanes = profile.select(&query)?.categories(buckets);
                json!({ "width": buckets.width(), "lanes": lanes, "stops": profile.stops(buckets) })
            }
            Question::Tracks { chart, limit } => self.tracks(&query, self.buckets(&chart), limit.min(MAX_TRACKS))?,
            Question::Device => {
                let mut summary = profile.device_summary(&query, profile.window_of(&query)?);
                if let Some(summary) = &mut summary {
                    summary.truncate(MAX_ROWS);
                }
                json!({ "summary": summary, "fixed": false })
            }
            Question::Commands { range, limit } => {
                json!(profile.device_commands(&query, range.window(profile), limit.min(MAX_ROWS)))
            }
            Question::Spans => {
                let list: Vec<_> = profile.span_statistics(&query).into_iter().take(MAX_ROWS).collect();
                json!({ "list": list, "fixed": false })
            }
            Question::SpanLanes(chart) => {
                json!(spans::lanes(profile, &query, chart.range.window(profile), self.buckets(&chart).width()))
            }
            Question::Positions(chart) => self.positions(&query, self.buckets(&chart))?,
            Question::Outline(question) => self.outline(&query, &question)?,
            Question::Costs(question) => self.costs(&query, &question)?,
            Question::Diff { normalise } => {
                json!(self.base.as_ref().map(|base| base.answer(profile, &query, normalise)).transpose()?)
            }
            Question::Plan { name } => json!(crate::plans::describe(profile, &name)),
            Question::Operators { chart, name } => {
                let buckets = self.buckets(&chart);
                json!({ "width": buckets.width(), "lanes": profile.select(&query)?.operator_lanes(&name, buckets) })
            }
            Question::Lines { file } => json!(profile.select(&query)?.innermost_lines(&file)),
            Question::Source { frame, file } => self.source(&query, &frame, file.as_deref())?,
        })
    }

    fn buckets(&self, chart: &Chart) -> Buckets {
        Buckets::new(chart.range.window(&self.profile), chart.buckets.min(MAX_BUCKETS))
    }

    fn tree(&self, query: &Query, by: &[Axis], recursion: Recursion) -> Result<Arc<Tree>, QueryError> {
        self.trees.get(&self.profile, query, by, recursion)
    }

    fn tracks(&self, query: &Query, buckets: Buckets, limit: usize) -> Result<Value, QueryError> {
        let profile = &self.profile;
        // A thread that only waited still has states to show.
        let mut waits = query.with_metric(metric::WALL);
        waits.text.idle = true;
        let (lanes, count) = profile.select(query)?.tracks(profile.select(&waits).ok().as_ref(), buckets, limit);
        let tracks: Vec<_> = profile.tracks().collect();
        let threads: Vec<_> = lanes.iter().map(|lane| Thread::from(tracks[lane.track])).collect();
        Ok(json!({ "width": buckets.width(), "lanes": lanes, "threads": threads, "count": count }))
    }
}
