//! The tree of a program's tags, with each one's cost and rows.

use std::collections::BTreeMap;

use anstyle::Style;
use ascribe_model::{SymbolKind, Unit, metric};
use ascribe_query::amount::{count, human, percent, share};
use ascribe_query::{Axis, LabelId, Profile, Query};
use serde::Serialize;

use crate::Report;
use crate::page::Page;

#[derive(Serialize)]
pub(crate) struct TagRow<'p> {
    depth: usize,
    name: &'p str,
    level: &'p str,
    #[serde(rename = "self")]
    own: i64,
    total: i64,
    /// Nothing if the program counted none.
    rows: Option<i64>,
}

#[derive(Default)]
struct Node {
    own: i64,
    total: i64,
    rows: i64,
    children: BTreeMap<LabelId, Node>,
}

impl Node {
    fn add(&mut self, profile: &Profile, query: &Query, add: impl Fn(&mut Self, i64, bool)) {
        let Ok(selection) = profile.select(query) else { return };
        let paths = selection.paths(&[Axis::Operator]);
        for (end, (value, _)) in (0..).zip(paths.own()).filter(|&(_, (value, _))| value != 0) {
            let nodes: Vec<_> = paths.upwards(end).collect();
            nodes.iter().rev().fold(&mut *self, |parent, &node| {
                let child = parent.children.entry(paths.nodes[node as usize].1).or_default();
                add(child, value, node == end);
                child
            });
        }
    }

    fn list<'p>(&self, profile: &'p Profile, depth: usize, list: &mut Vec<TagRow<'p>>) {
        let mut children: Vec<_> = self.children.iter().map(|(&id, node)| (profile.labels.get(id), node)).collect();
        children.retain(|(label, _)| depth > 0 || label.kind == Some(SymbolKind::Tag));
        children.sort_by_key(|(label, node)| (-node.total, label.name));
        for (label, node @ &Self { own, total, rows, .. }) in children {
            list.push(TagRow {
                depth,
                name: label.name,
                level: label.module,
                own,
                total,
                rows: (rows != 0).then_some(rows),
            });
            node.list(profile, depth + 1, list);
        }
    }
}

/// In preorder, the costliest first.
pub(crate) fn rows<'p>(profile: &'p Profile, query: &Query) -> Vec<TagRow<'p>> {
    let (mut root, mut list) = (Node::default(), Vec::new());
    if profile.metrics().contains(&metric::ROWS) {
        root.add(profile, query, |node, value, is_end| {
            node.total += value;
            node.own += if is_end { value } else { 0 };
        });
        root.add(profile, &query.with_metric(metric::ROWS), |node, rows, is_end| {
            node.rows += if is_end { rows } else { 0 }
        });
        root.list(profile, 0, &mut list);
    }
    list
}

pub(crate) fn render(page: &mut Page, report: &Report) {
    const SMALLEST_SHARE: f64 = 0.002;
    const DEEPEST_INDENT: usize = 20;
    let shown: Vec<_> = report.tags.iter().filter(|tag| share(tag.total, report.total) >= SMALLEST_SHARE).collect();
    if shown.is_empty() {
        return;
    }
    let dim = Style::new().dimmed();
    let cells = |[total, own, rows, per_row]: [&str; 4]| format!("{total:>7} {own:>7} {rows:>13} {per_row:>9}  ");
    page.heading("Tags");
    page.row(&cells(["total", "self", "rows", "per row"]), "tag", "", dim);
    for tag in &shown {
        let [total, own] = [tag.total, tag.own].map(|value| percent(share(value, report.total)));
        let per_row = tag.rows.filter(|_| tag.own != 0).map(|rows| match (tag.own as f64 / rows as f64, report.unit) {
            (small @ ..100.0, Unit::Nanoseconds) => format!("{small:.1} ns"),
            (small @ ..100.0, _) => format!("{small:.1}"),
            (large, unit) => human(large as i64, unit),
        });
        let cells = cells([&total, &own, &tag.rows.map(count).unwrap_or_default(), &per_row.unwrap_or_default()]);
        page.row(&format!("{cells}{}", " ".repeat(tag.depth.min(DEEPEST_INDENT))), tag.name, tag.level, Style::new());
    }
    if shown.len() < report.tags.len() {
        let hidden = count((report.tags.len() - shown.len()) as i64);
        page.paragraph("", &format!("{hidden} tags with under 0.2% are only in --json."), dim);
    }
}
