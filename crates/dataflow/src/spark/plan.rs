//! The rows of a query's plan, with titles in the user's terms.

use std::collections::BTreeMap;

use ascribe_model::{Batch, Operator, QueryRun};

use super::fact::{DescribedQuery, PlanNode, expression_name, nanos, operator_name};
use super::lines::Lines;

/// They only pass rows on, and say little of a query.
const PLUMBING: [&str; 6] = ["Result", "Project", "Exchange", "Sort", "ColumnarToRow", "CollectLimit"];

/// An operator's description without its name, and without the ids that follow its columns' names, as in `price#12L`.
fn tidied(detail: &str, name: &str) -> String {
    let mut pieces = detail.strip_prefix(name).unwrap_or(detail).trim().split('#');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| match piece.trim_start_matches(|c: char| c.is_ascii_digit()) {
        rest if rest.len() == piece.len() => text + "#" + rest,
        rest => text + rest.strip_prefix('L').unwrap_or(rest),
    })
}

fn lines_of_expressions(node: &PlanNode, lines: &Lines) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    for expression in &node.expressions {
        let Some(line) = lines.resolve(&expression.line) else { continue };
        let whole = expression_name(&expression.function, &expression.column);
        for name in [whole, expression.column.clone()].into_iter().filter(|name| !name.is_empty()) {
            found.entry(name).or_insert_with(|| line.to_owned());
        }
    }
    found
}

/// An operator that Spark has added by itself, such as a shuffle, has the line of the one that needs it.
fn lines_of_operators<'a>(nodes: &'a [PlanNode], lines: &'a Lines) -> Vec<Option<&'a str>> {
    let mut found: Vec<Option<&str>> = Vec::new();
    for node in nodes {
        // Of several that were merged, the last is the one that the user's chain of calls ends in.
        let of_expression = node.expressions.iter().rev().find_map(|expression| lines.resolve(&expression.line));
        let of_consumer = node.parent.and_then(|parent| *found.get(usize::try_from(parent).ok()?)?);
        let planned = lines.resolve(&node.line);
        // Keys may be any earlier line's columns.
        let has_keys = ["Join", "Exchange", "Sort"].iter().any(|kind| node.name.contains(kind));
        found.push(if has_keys { planned.or(of_consumer) } else { of_expression.or(planned).or(of_consumer) });
    }
    for position in (1..nodes.len()).filter(|&position| nodes[position - 1].name == "ColumnarToRow") {
        found[position - 1] = found[position];
    }
    found
}

/// A limit does not count its rows, and stops asking for more once it has enough.
fn rows_of(nodes: &[PlanNode], position: usize) -> Option<i64> {
    let node = &nodes[position];
    let offered = || nodes[position + 1..].iter().find_map(|below| below.rows);
    node.rows.or_else(|| Some(offered()?.min(node.limit.filter(|&limit| limit >= 0)?)))
}

/// For a query that nothing else tells from others, such as `HashAggregate of Range`.
fn summary(nodes: &[PlanNode]) -> Option<String> {
    let kind = |node: &PlanNode| super::redact::name(&node.name).trim().to_owned();
    let (leaf, above) = nodes.split_last()?;
    let top = above.iter().find(|node| !PLUMBING.contains(&&*node.name));
    Some(top.map_or(kind(leaf), |top| format!("{} of {}", kind(top), kind(leaf))))
}

/// `revision` is for a query that is still running.
pub(crate) fn rows(described: &DescribedQuery, driver: u32, revision: i64, lines: &Lines, redacts: bool) -> Batch {
    let DescribedQuery { query, started, ended, operators: nodes, line } = described;
    let (name, operator_lines) = (query.to_text(redacts), lines_of_operators(nodes, lines));
    let line = lines.resolve(line).or(operator_lines.iter().find_map(|&line| line));
    let mut rows = Batch::default();
    rows.queries.push(QueryRun {
        title: query.title(line, summary(nodes), redacts),
        name: name.clone(),
        driver: driver.into(),
        started: nanos(*started),
        ended: nanos(ended.unwrap_or(*started)),
        is_running: ended.is_none(),
    });
    for (position, (node, line)) in nodes.iter().zip(operator_lines).enumerate() {
        let numbered = operator_name(&node.name, position as i64, redacts);
        rows.operators.push(Operator {
            query: name.clone(),
            name: operator_name(&node.name, node.id, redacts),
            title: line.map_or(numbered.clone(), |line| format!("{numbered} at {line}")),
            position: position as i64,
            parent: node.parent,
            detail: if redacts { String::new() } else { tidied(&node.detail, &node.name) },
            rows: ended.and(rows_of(nodes, position)),
            fused: node.fused,
            fell_back: node.fell_back,
            lines: lines_of_expressions(node, lines),
            revision: ended.is_none().then_some(revision),
        });
    }
    rows
}
