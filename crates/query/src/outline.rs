//! The part of a tree that is large enough to show, with equal siblings merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use serde::Deserialize;

use crate::tree::ROOT;
use crate::{LabelId, Labels, Tree};

/// Upwards, each level touches every stack again, so the depth must be bounded to stay linear.
const DEEPEST_UPWARDS: u32 = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// From callers to callees.
    #[default]
    Down,
    Up,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Of the outline's total.
    pub min_share: f64,
    /// The largest are kept.
    pub max_rows: usize,
}

impl Limits {
    pub const NONE: Self = Self { min_share: 0.0, max_rows: usize::MAX };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutlineRow {
    pub depth: u32,
    pub label: LabelId,
    pub total: i64,
    /// What is in none of its children, shown or not.
    pub own: i64,
    /// What lies in its children and holds a match of the search.
    pub matched: i64,
}

/// A tree node, and how much of its total is meant.
type Part = (u32, i64);

/// One merged node and what lies beyond it.
#[derive(Clone)]
pub struct Outline<'t> {
    tree: &'t Tree,
    direction: Direction,
    label: LabelId,
    total: i64,
    /// The nodes that make up the next level.
    next: Vec<Part>,
    /// From [`Tree::matches_from`].
    matches: Option<&'t [i64]>,
}

impl Tree {
    /// For each node, the cost of the matches at or below it. Upwards, 1 if there is a match at or above it.
    pub fn matches_from(&self, direction: Direction, mut test: impl FnMut(LabelId) -> bool) -> Vec<i64> {
        let mut found = vec![0; self.nodes.len()];
        let nodes = self.nodes.iter().enumerate().skip(1);
        if direction == Direction::Up {
            for (index, node) in nodes {
                found[index] = i64::from(found[node.parent as usize] != 0 || test(node.label));
            }
            return found;
        }
        for (index, node) in nodes.rev() {
            if test(node.label) {
                found[index] = node.total;
            }
            found[node.parent as usize] += found[index];
        }
        found
    }

    /// Down from the roots, or up from the leaves.
    pub fn outline(&self, direction: Direction) -> Outline<'_> {
        let next = match direction {
            Direction::Down => self.children(ROOT).map(|node| self.whole(node)).collect(),
            Direction::Up => {
                (0..self.nodes.len() as u32).map(|node| (node, self.own(node))).filter(|part| part.1 != 0).collect()
            }
        };
        Outline { tree: self, direction, label: LabelId::ALL, total: self.total(), next, matches: None }
    }

    /// The labels that pass `test`, with their callees or callers below them. A path counts at its first match.
    pub fn outline_around(&self, direction: Direction, test: impl FnMut(LabelId) -> bool) -> Outline<'_> {
        let next: Vec<_> = self.outermost(test).map(|node| self.whole(node)).collect();
        Outline { tree: self, direction, label: LabelId::ALL, total: sum(&next), next, matches: None }
    }

    /// [`Tree::outline_around`] for a tree of calls. Upwards it divides the matching frames' own calls among their callers.
    pub fn calls_around(&self, direction: Direction, mut test: impl FnMut(LabelId) -> bool) -> Outline<'_> {
        if direction == Direction::Down {
            return self.outline_around(direction, test);
        }
        let mut next = self.outline(direction).next;
        next.retain(|&(node, _)| test(self.nodes[node as usize].label));
        Outline { tree: self, direction, label: LabelId::ALL, total: sum(&next), next, matches: None }
    }

    fn whole(&self, node: u32) -> Part {
        (node, self.nodes[node as usize].total)
    }
}

fn sum(parts: &[Part]) -> i64 {
    parts.iter().map(|part| part.1).sum()
}

impl<'t> Outline<'t> {
    pub fn searching(self, matches: Option<&'t [i64]>) -> Self {
        Self { matches, ..self }
    }

    pub fn total(&self) -> i64 {
        self.total
    }

    pub(crate) fn direction(&self) -> Direction {
        self.direction
    }

    /// Whether each label is anywhere in the tree.
    pub(crate) fn labels_present(&self, labels: &Labels) -> Vec<bool> {
        let mut is_present = vec![false; labels.count()];
        for node in &self.tree.nodes {
            is_present[node.label.index()] = true;
        }
        is_present
    }

    /// The child with this label, if there is one.
    pub fn enter(&self, label: LabelId) -> Option<Self> {
        let mut child = self.child(label);
        for &part in self.next.iter().filter(|part| self.label_of(part) == label) {
            child.absorb(part);
        }
        Some(child).filter(|child| child.total != 0)
    }

    /// This node at depth zero, then its descendants, each followed by its own: the largest sibling first.
    pub fn rows(self, labels: &Labels, limits: Limits) -> Vec<OutlineRow> {
        let min_total = (self.total.unsigned_abs() as f64 * limits.min_share).ceil() as u64;
        let max_depth = if self.direction == Direction::Up { DEEPEST_UPWARDS } else { u32::MAX };
        let mut slots = vec![u32::MAX; labels.count()];
        let mut queue = BinaryHeap::from([(self.total, Reverse(0))]);
        // A row, its children's place in this list, and while it waits in the queue, what lies beyond it.
        let mut found = vec![(self.row(0), 0..0, Some(self))];
        for _ in 0..limits.max_rows {
            let Some((_, Reverse(index))) = queue.pop() else { break };
            let (depth, first_child) = (found[index].0.depth, found.len());
            let Some(outline) = found[index].2.take().filter(|_| depth < max_depth) else { continue };
            let mut children = outline.split(min_total, &mut slots);
            children.sort_unstable_by(|a, b| b.total.cmp(&a.total).then_with(|| labels.order(a.label, b.label)));
            for child in children {
                queue.push((child.total, Reverse(found.len())));
                found.push((child.row(depth + 1), 0..0, Some(child)));
            }
            found[index].1 = first_child..found.len();
        }
        let (mut rows, mut pending) = (Vec::new(), vec![0]);
        while let Some(index) = pending.pop() {
            if let (row, children, None) = &found[index] {
                rows.push(*row);
                pending.extend(children.clone().rev());
            }
        }
        rows
    }

    /// The children of at least `min_total`. `slots` is scratch space, by label, that is all `u32::MAX` between calls.
    pub(crate) fn split(&self, min_total: u64, slots: &mut [u32]) -> Vec<Self> {
        let mut totals: Vec<(LabelId, i64)> = Vec::new();
        for part in &self.next {
            let label = self.label_of(part);
            if slots[label.index()] == u32::MAX {
                slots[label.index()] = totals.len() as u32;
                totals.push((label, 0));
            }
            totals[slots[label.index()] as usize].1 += part.1;
        }
        let mut children = Vec::new();
        for (label, total) in totals {
            slots[label.index()] = u32::MAX;
            if total.unsigned_abs() >= min_total {
                slots[label.index()] = children.len() as u32;
                children.push(self.child(label));
            }
        }
        for part in &self.next {
            if let Some(child) = children.get_mut(slots[self.label_of(part).index()] as usize) {
                child.absorb(*part);
            }
        }
        for child in &children {
            slots[child.label.index()] = u32::MAX;
        }
        children
    }

    fn child(&self, label: LabelId) -> Self {
        Self { label, total: 0, next: Vec::new(), ..*self }
    }

    fn absorb(&mut self, (node, amount): Part) {
        self.total += amount;
        let tree = self.tree;
        match (self.direction, tree.nodes[node as usize].parent, self.next.last_mut()) {
            (Direction::Down, ..) => self.next.extend(tree.children(node).map(|child| tree.whole(child))),
            (Direction::Up, ROOT, _) => {}
            (Direction::Up, parent, Some(last)) if last.0 == parent => last.1 += amount,
            (Direction::Up, parent, _) => self.next.push((parent, amount)),
        }
    }

    fn label_of(&self, part: &Part) -> LabelId {
        self.tree.nodes[part.0 as usize].label
    }

    /// This node alone.
    pub fn row(&self, depth: u32) -> OutlineRow {
        let matched = self.matches.map_or(0, |matches| {
            let of_part = |&(node, amount): &Part| match self.direction {
                Direction::Down => matches[node as usize],
                Direction::Up => matches[node as usize] * amount,
            };
            self.next.iter().map(of_part).sum()
        });
        OutlineRow { depth, label: self.label, total: self.total, own: self.total - sum(&self.next), matched }
    }
}
