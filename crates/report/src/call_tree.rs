//! Lays a tree out in few lines and columns: only a fork indents, and a long chain of calls is shortened.

use ascribe_query::amount::share;

use crate::report::Row;

const SCREEN_LINES: usize = 60;
/// How many frames stay visible at the start and at the end of a shortened chain.
const CHAIN_ENDS: (usize, usize) = (2, 2);
/// A frame with less self than this share of the tree only passes its cost on.
const NOTABLE_SELF: f64 = 0.01;

pub(crate) enum Item<'r, 'p> {
    Frame(&'r Row<'p>),
    Skipped(usize),
}

pub(crate) struct Line<'r, 'p> {
    /// The branches to its left.
    pub guides: String,
    pub item: Item<'r, 'p>,
}

/// Drops ever larger rows until the tree fits about a screen.
pub(crate) fn prune(mut rows: Vec<Row>, total: i64) -> Vec<Row> {
    for min_share in [0.01, 0.02, 0.03, 0.05, 0.1] {
        if lines(&rows, total).len() > SCREEN_LINES {
            rows.retain(|row| share(row.total, total) >= min_share);
        }
    }
    rows
}

/// `rows` are in preorder, with their depths.
pub(crate) fn lines<'r, 'p>(rows: &'r [Row<'p>], total: i64) -> Vec<Line<'r, 'p>> {
    // Index 0 stands for the parent of the roots, and a row's children are at its index plus one.
    let (mut children, mut path) = (vec![Vec::new(); rows.len() + 1], vec![0]);
    for (index, row) in rows.iter().enumerate() {
        path.truncate(row.depth.unwrap_or(0) as usize + 1);
        children[path[path.len() - 1]].push(index);
        path.push(index + 1);
    }
    let mut pending = Vec::new();
    push_branches(&mut pending, &children[0], "");
    let mut lines = Vec::new();
    while let Some((first, first_guides, guides)) = pending.pop() {
        // An only child follows its parent in preorder.
        let last = (first..).find(|&index| children[index + 1].len() != 1).unwrap_or(first);
        let mut first_guides = Some(first_guides);
        for item in shorten(&rows[first..=last], total) {
            lines.push(Line { guides: first_guides.take().unwrap_or_else(|| guides.clone()), item });
        }
        push_branches(&mut pending, &children[last + 1], &guides);
    }
    lines
}

/// Pushes each branch with the guides of its first line and of its other lines, the first branch last.
fn push_branches(pending: &mut Vec<(usize, String, String)>, branches: &[usize], guides: &str) {
    for (from_end, &branch) in branches.iter().rev().enumerate() {
        let (first, rest) = match (branches.len(), from_end) {
            (1, _) => ("", ""),
            (_, 0) => ("└─ ", "   "),
            _ => ("├─ ", "│  "),
        };
        pending.push((branch, format!("{guides}{first}"), format!("{guides}{rest}")));
    }
}

fn shorten<'r, 'p>(chain: &'r [Row<'p>], total: i64) -> Vec<Item<'r, 'p>> {
    let (head, tail) = CHAIN_ENDS;
    let mut items = Vec::new();
    for run in chain.split_inclusive(|row| share(row.own, total) >= NOTABLE_SELF) {
        if run.len() > head + tail + 2 {
            items.extend(run[..head].iter().map(Item::Frame));
            items.push(Item::Skipped(run.len() - head - tail));
            items.extend(run[run.len() - tail..].iter().map(Item::Frame));
        } else {
            items.extend(run.iter().map(Item::Frame));
        }
    }
    items
}
