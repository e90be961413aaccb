//! The page's questions and their answers, which page/types.js mirrors. Every answer is bounded by what can be drawn.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use ascribe_model::metric;
use ascribe_query::calls::{self, PerCall};
use ascribe_query::timeline::Buckets;
use ascribe_query::{
    Axis, Direction, Label, LabelId, Labels, Limits, Outline, OutlineRow, Profile, Query, QueryError, QueryText,
    Recursion, Tree, findings, pattern,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::about::{About, Range, Thread};
use crate::{Base, Sources, spans};

const MAX_ROWS: usize = 20_000;
const MAX_BUCKETS: usize = 2_000;
const MAX_TRACKS: usize = 1_000;
/// The source view needs two at once: by code and by line.
const CACHED_TREES: usize = 2;
/// A larger tree is dropped before the next is built.
const KEPT_TREE_BYTES: usize = 128 << 20;

#[derive(Deserialize)]
pub(crate) struct Request {
    #[serde(default)]
    query: QueryText,
    #[serde(flatten)]
    question: Question,
}

#[derive(Deserialize)]
#[serde(tag = "ask", rename_all = "lowercase")]
enum Question {
    About,
    Sums,
    Metrics,
    Findings,
    Split,
    Activity(Chart),
    Tracks {
        #[serde(flatten)]
        chart: Chart,
        limit: usize,
    },
    Spans,
    Device,
    Commands {
        range: Range,
        limit: usize,
    },
    #[serde(rename = "spanLanes")]
    SpanLanes(Chart),
    Positions(Chart),
    Outline(OutlineQuestion),
    Costs(CostsQuestion),
    Diff {
        normalise: bool,
    },
    Plan {
        name: String,
    },
    Operators {
        #[serde(flatten)]
        chart: Chart,
        name: String,
    },
    Lines {
        file: String,
    },
    Source {
        frame: String,
    },
}

#[derive(Deserialize)]
struct Chart {
    range: Range,
    buckets: usize,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OutlineQuestion {
    direction: Direction,
    fold: bool,
    /// The name whose callers or callees are meant.
    around: Option<String>,
    zoom: Vec<LabelId>,
    min_share: f64,
    max_rows: usize,
    search: Option<String>,
}

impl OutlineQuestion {
    fn outline_of<'t>(&self, tree: &'t Tree, counts_calls: bool, labels: &Labels) -> Outline<'t> {
        let Some(name) = &self.around else { return tree.outline(self.direction) };
        let around = if counts_calls { Tree::calls_around } else { Tree::outline_around };
        around(tree, self.direction, labels.test(|label| label.name == name))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CostsQuestion {
    sort: Column,
    reverse: bool,
    limit: usize,
    search: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Column {
    #[default]
    #[serde(rename = "self")]
    Own,
    Total,
    Name,
}

type TreeKey = (QueryText, Recursion);

/// A profile that answers the page's questions.
pub struct Viewer {
    profile: Profile,
    title: String,
    sources: Sources,
    base: Option<Base>,
    /// The most recently used last. Zooming and searching reuse a tree.
    trees: Mutex<Vec<(TreeKey, Arc<Tree>)>>,
}

impl Viewer {
    pub fn new(profile: Profile, title: String, sources: Sources, base: Option<Base>) -> Self {
        Self { profile, title, sources, base, trees: Mutex::default() }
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
                    "total": sums.kept, "idle": sums.idle, "unfiltered": sums.whole,
                })
            }
            Question::Metrics => json!(profile.metric_totals(&query)?),
            Question::Findings => {
                json!({ "list": findings::find(profile, query.window(profile.origin)?), "fixed": false })
            }
            Question::Split => json!(profile.select(&query)?.split()),
            Question::Activity(chart) => {
                let buckets = self.buckets(&chart);
                let lanes = profile.select(&query)?.categories(buckets);
                json!({ "width": buckets.width(), "lanes": lanes, "stops": profile.stops(buckets) })
            }
            Question::Tracks { chart, limit } => {
                let buckets = self.buckets(&chart);
                // A thread that only waited still has states to show.
                let mut waits = query.with_metric(metric::WALL);
                waits.text.idle = true;
                let (lanes, count) = profile.select(&query)?.tracks(
                    profile.select(&waits).ok().as_ref(),
                    buckets,
                    limit.min(MAX_TRACKS),
                );
                let tracks: Vec<_> = profile.tracks().collect();
                let threads: Vec<_> = lanes.iter().map(|lane| Thread::from(tracks[lane.track])).collect();
                json!({ "width": buckets.width(), "lanes": lanes, "threads": threads, "count": count })
            }
            Question::Device => {
                let mut summary = profile.device_summary(&query, query.window(profile.origin)?);
                summary.iter_mut().for_each(|summary| summary.truncate(MAX_ROWS));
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
            Question::Positions(chart) => self.positions(&query, &chart)?,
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
            Question::Source { frame } => self.source(&query, &frame)?,
        })
    }

    fn buckets(&self, chart: &Chart) -> Buckets {
        Buckets::new(chart.range.window(&self.profile), chart.buckets.min(MAX_BUCKETS))
    }

    fn tree(&self, query: &Query, by: &[Axis], recursion: Recursion) -> Result<Arc<Tree>, QueryError> {
        let metric = Some(self.profile.metric_of(query).into());
        let key = (QueryText { metric, by: by.iter().map(Axis::to_string).collect(), ..query.text.clone() }, recursion);
        // Held while building, so that a burst of questions never has many trees in memory.
        let mut trees = self.trees.lock().unwrap_or_else(PoisonError::into_inner);
        let tree = match trees.iter().position(|(known, _)| *known == key) {
            Some(index) => trees.remove(index).1,
            None => {
                let selection = self.profile.select(query)?;
                // Nested axes can multiply a tree's size, so they get all the room.
                trees.retain(|(_, tree)| by.len() == 1 && tree.bytes() <= KEPT_TREE_BYTES);
                if trees.len() == CACHED_TREES {
                    trees.remove(0);
                }
                Arc::new(selection.tree(by, recursion))
            }
        };
        trees.push((key, Arc::clone(&tree)));
        Ok(tree)
    }

    fn calls_and_time(&self, query: &Query) -> Option<[Query; 2]> {
        self.profile.calls_and_time(query).filter(|_| calls::has_comparable_paths(&query.by))
    }

    fn per_method(&self, query: &Query) -> Result<Option<Vec<PerCall>>, QueryError> {
        let Some([calls, time]) = self.calls_and_time(query) else { return Ok(None) };
        let [calls, time] = [calls, time].map(|query| self.tree(&query, &query.by, Recursion::Keep));
        Ok(Some(calls::per_method(&*calls?, &*time?, &self.profile.labels)))
    }

    fn outline(&self, query: &Query, question: &OutlineQuestion) -> Result<Value, QueryError> {
        let (labels, search) = (&self.profile.labels, search(&question.search)?);
        let recursion = if question.fold { Recursion::Fold } else { Recursion::Keep };
        let (tree, counts_calls) =
            (self.tree(query, &query.by, recursion)?, self.profile.metric_of(query) == metric::CALLS);
        let mut outline = question.outline_of(&tree, counts_calls, labels);
        // After a change of filters the path may be gone, and its longest remaining start is shown.
        let mut ancestors = Vec::new();
        for &label in &question.zoom {
            let Some(child) = outline.enter(label) else { break };
            ancestors.push(outline.row(ancestors.len() as u32));
            outline = child;
        }
        let limits = Limits { min_share: question.min_share, max_rows: question.max_rows.clamp(1, MAX_ROWS) };
        let rows = outline.rows(labels, limits);
        let mut matches = search.as_ref().map(|search| labels.matcher(search));
        let mut names = BTreeMap::new();
        for row in ancestors.iter().chain(&rows) {
            let is_match = matches.as_mut().is_some_and(|matches| row.label != LabelId::ALL && matches(row.label));
            names.entry(row.label).or_insert_with(|| name(labels.get(row.label), is_match));
        }
        let pack = |rows: &[OutlineRow]| {
            json!(rows.iter().map(|row| (row.depth, row.label, row.total, row.own)).collect::<Vec<_>>())
        };
        let matched = matches.map(|matches| tree.matched(matches));
        let counted = self.calls_and_time(query).filter(|_| !counts_calls);
        let calls = counted.map(|[calls, _]| self.tree(&calls, &query.by, recursion)).transpose()?.map(|counts| {
            let below = rows.iter().map(|row| OutlineRow { depth: row.depth + ancestors.len() as u32, ..*row });
            let path = Vec::from_iter(ancestors.iter().copied().chain(below));
            calls::per_context(&path, question.outline_of(&counts, true, labels), labels)
        });
        Ok(
            json!({ "ancestors": pack(&ancestors), "rows": pack(&rows), "labels": names, "matched": matched, "calls": calls }),
        )
    }

    fn costs(&self, query: &Query, question: &CostsQuestion) -> Result<Value, QueryError> {
        let (labels, search) = (&self.profile.labels, search(&question.search)?);
        let tree = self.tree(query, &query.by, Recursion::Keep)?;
        let mut costs = tree.costs(labels);
        if let Some(search) = &search {
            costs.retain(|&(label, _)| search.is_match(&labels.get(label).text()));
        }
        match question.sort {
            Column::Own => {}
            Column::Total => costs.sort_by_key(|(_, cost)| -cost.total),
            Column::Name => costs.sort_by(|a, b| labels.order(a.0, b.0)),
        }
        if question.reverse {
            costs.reverse();
        }
        let shown = costs.iter().take(question.limit.min(MAX_ROWS));
        let per_method = self.per_method(query)?;
        let rows = shown.map(|&(label, cost)| {
            let calls = per_method.as_ref().map(|figures| figures[label.index()]);
            json!({ "label": name(labels.get(label), false), "self": cost.own, "total": cost.total, "calls": calls })
        });
        let matched = search.map(|search| tree.matched(labels.matcher(&search)));
        Ok(json!({ "rows": rows.collect::<Vec<_>>(), "count": costs.len(), "matched": matched }))
    }

    fn positions(&self, query: &Query, chart: &Chart) -> Result<Value, QueryError> {
        let positions = self.profile.select(query)?.positions(self.buckets(chart));
        let statement = positions.path.last().and_then(|named| {
            Some(
                self.sources
                    .find_for(&self.profile, named.file)?
                    .text
                    .lines()
                    .nth(named.line.checked_sub(1)? as usize)?
                    .trim()
                    .to_owned(),
            )
        });
        let mut answer = json!(positions);
        answer["statement"] = json!(statement);
        Ok(answer)
    }

    /// The page names a frame and never a file, so only files that the profile names can be asked for.
    fn source(&self, query: &Query, frame: &str) -> Result<Value, QueryError> {
        let labels = &self.profile.labels;
        let tree = self.tree(query, &[Axis::Line], Recursion::Keep)?;
        let costs = tree.costs(labels);
        let places =
            || costs.iter().map(|&(label, _)| (label, labels.get(label))).filter(|(_, place)| place.kind.is_some());
        let hottest =
            places().map(|(_, place)| place).filter(|place| place.name == frame).min_by_key(|place| place.line == 0);
        let (file, hottest) = hottest.map_or(("", 0), |place| (place.file, place.line));
        // Several methods may share a line, and a stack that passes it twice counts once.
        let (mut slots, mut slot_of) = (BTreeMap::new(), vec![None; labels.count()]);
        for (label, place) in places().filter(|(_, place)| place.line != 0 && place.file == file) {
            if !file.is_empty() || place.name == frame {
                let next = slots.len();
                slot_of[label.index()] = Some(*slots.entry(place.line).or_insert(next));
            }
        }
        let costs = tree.costs_by(slots.len(), |label| slot_of[label.index()]);
        let lines: Vec<_> = slots.into_iter().map(|(line, slot)| (line, costs[slot].total, costs[slot].own)).collect();
        Ok(
            json!({ "file": file, "hottest": hottest, "lines": lines, "found": self.sources.find_for(&self.profile, file) }),
        )
    }
}

fn search(text: &Option<String>) -> Result<Option<regex::Regex>, QueryError> {
    text.as_deref().map(|text| pattern("the search", text)).transpose()
}

fn name(label: Label, is_match: bool) -> Value {
    let Label { name, kind, module, file, line } = label;
    json!({ "name": name, "kind": kind, "module": module, "file": file, "line": line, "matched": is_match })
}
