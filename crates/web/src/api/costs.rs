//! The answers about a query's tree: its outline, and the cost of each name.

use std::collections::BTreeMap;

use ascribe_model::metric;
use ascribe_query::calls::{self, PerCall};
use ascribe_query::{
    Direction, Label, LabelId, Labels, Limits, Outline, OutlineRow, Query, QueryError, Recursion, Tree,
};
use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{MAX_ROWS, Viewer};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct OutlineQuestion {
    direction: Direction,
    fold: bool,
    /// The name whose callers or callees are meant.
    around: Option<String>,
    /// Chooses among the functions of that name.
    file: Option<String>,
    zoom: Vec<LabelId>,
    min_share: f64,
    max_rows: usize,
    search: Option<String>,
}

impl OutlineQuestion {
    fn outline_of<'t>(&self, tree: &'t Tree, counts_calls: bool, labels: &Labels) -> Outline<'t> {
        let Some(name) = &self.around else { return tree.outline(self.direction) };
        let around = if counts_calls { Tree::calls_around } else { Tree::outline_around };
        let is_meant = |label: Label| label.name == name && self.file.as_ref().is_none_or(|file| file == label.file);
        around(tree, self.direction, labels.test(is_meant))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct CostsQuestion {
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

impl Viewer {
    fn calls_and_time(&self, query: &Query) -> Option<[Query; 2]> {
        self.profile.calls_and_time(query).filter(|_| calls::has_comparable_paths(&query.by))
    }

    fn per_method(&self, query: &Query) -> Result<Option<Vec<PerCall>>, QueryError> {
        let Some([calls, time]) = self.calls_and_time(query) else { return Ok(None) };
        let [calls, time] = [calls, time].map(|query| self.tree(&query, &query.by, Recursion::Keep));
        Ok(Some(calls::per_method(&*calls?, &*time?, &self.profile.labels)))
    }

    pub(super) fn outline(&self, query: &Query, question: &OutlineQuestion) -> Result<Value, QueryError> {
        let (labels, search) = (&self.profile.labels, search(&self.profile.labels, &question.search));
        let recursion = if question.fold { Recursion::Fold } else { Recursion::Keep };
        let (tree, counts_calls) =
            (self.tree(query, &query.by, recursion)?, self.profile.metric_of(query) == metric::CALLS);
        let beyond = search.as_ref().map(|search| tree.matches_from(question.direction, labels.matcher(search)));
        let mut outline = question.outline_of(&tree, counts_calls, labels).searching(beyond.as_deref());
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
            json!(rows.iter().map(|row| (row.depth, row.label, row.total, row.own, row.matched)).collect::<Vec<_>>())
        };
        let matched = matches.zip(rows.first()).map(|(mut matches, top)| {
            if top.label != LabelId::ALL && matches(top.label) { top.total } else { top.matched }
        });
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

    pub(super) fn costs(&self, query: &Query, question: &CostsQuestion) -> Result<Value, QueryError> {
        let (labels, search) = (&self.profile.labels, search(&self.profile.labels, &question.search));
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
}

/// Names hold `$`, `(` and `[`. So a text that occurs in one is taken as it is, and only another as a pattern.
fn search(labels: &Labels, text: &Option<String>) -> Option<Regex> {
    let text = text.as_deref()?;
    let occurs = (0..labels.count() as u32).any(|id| labels.get(LabelId(id)).name.contains(text));
    let pattern = if occurs { None } else { Regex::new(text).ok() };
    pattern.or_else(|| Regex::new(&regex::escape(text)).ok())
}

fn name(label: Label, is_match: bool) -> Value {
    let Label { name, kind, module, file, line } = label;
    json!({ "name": name, "kind": kind, "module": module, "file": file, "line": line, "matched": is_match })
}
