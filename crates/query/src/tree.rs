//! A selection grouped by a list of axes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::forest::{self, Forest};
use crate::{Axis, Key, LabelId, Labels, Selection};

pub(crate) const ROOT: u32 = 0;
/// The most frames in a cycle of calls that [`Recursion::Fold`] recognises.
const LONGEST_CYCLE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recursion {
    Keep,
    /// Shows a cycle that repeats at once, such as `a;a` or `a;b;a;b`, one time. No frame's self or total changes.
    Fold,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct TreeNode {
    pub parent: u32,
    pub label: LabelId,
    /// These two are [`ROOT`] where there is none.
    first_child: u32,
    next_sibling: u32,
    pub total: i64,
}

/// Siblings may have the same label. An [`crate::Outline`] merges them, and only where it is going to show them,
/// so building a tree needs no hashing.
pub struct Tree {
    pub(crate) nodes: Vec<TreeNode>,
}

/// What is ascribed to one name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Of the paths that end in it.
    pub own: i64,
    /// Of the paths that hold it, however often.
    pub total: i64,
}

impl Selection<'_> {
    pub fn tree(&self, by: &[Axis], recursion: Recursion) -> Tree {
        let (groups, group_of) = self.groups(by);
        let mut amounts = self.amounts(by.iter().any(Axis::is_call_stack), groups.len(), &group_of);
        amounts.sort_unstable_by_key(|amount| Reverse(amount.0));
        amounts.dedup_by(|next, kept| {
            let is_same = next.0 == kept.0;
            kept.1 += if is_same { next.1 } else { 0 };
            is_same
        });

        let mut builder = Builder::new(self, by, recursion);
        amounts.retain(|amount| amount.1 != 0);
        while let Some((key, value)) = amounts.pop() {
            builder.add(&groups[(key >> 32) as usize], key as u32, value);
            // The list gives its memory back as the tree takes more.
            if amounts.len() < amounts.capacity() / 2 {
                amounts.shrink_to_fit();
            }
        }
        builder.finish()
    }

    /// The selected values, each under a key with its group in the upper half and its call stack's node in the lower.
    fn amounts(&self, with_stacks: bool, groups: usize, group_of: &[usize]) -> Vec<(u64, i64)> {
        let key = |group: usize, node: u32| (group as u64) << 32 | u64::from(node);
        if !with_stacks {
            return group_of
                .iter()
                .zip(self.by_context())
                .map(|(&group, (_, sum))| (key(group, forest::TOP), sum))
                .collect();
        }
        if groups == 1 {
            return self.by_node().map(|(node, sum)| (key(0, node), sum)).collect();
        }
        self.by_key(|row| key(group_of[row.context as usize], self.shown_node(row.stack)))
    }

    /// The distinct values that contexts have on these axes, and which of them each context has.
    fn groups(&self, by: &[Axis]) -> (Vec<Vec<Key>>, Vec<usize>) {
        let (mut groups, mut indexes) = (Vec::new(), FxHashMap::default());
        let group_of = self.profile.contexts.iter().map(|context| {
            let keys: Vec<_> = by.iter().map(|axis| self.profile.key(context, axis)).collect();
            *indexes.entry(keys).or_insert_with_key(|keys| {
                groups.push(keys.clone());
                groups.len() - 1
            })
        });
        let group_of = group_of.collect();
        (groups, group_of)
    }
}

struct Builder<'a> {
    selection: &'a Selection<'a>,
    forest: &'a Forest,
    by: &'a [Axis],
    recursion: Recursion,
    nodes: Vec<TreeNode>,
    /// For each axis and forest node: the tree node that its path was last copied under, and where that copy ends.
    copies: Vec<Vec<[u32; 2]>>,
    uncopied: Vec<u32>,
}

impl<'a> Builder<'a> {
    fn new(selection: &'a Selection<'a>, by: &'a [Axis], recursion: Recursion) -> Self {
        let (forest, copies) = (&selection.profile.forest, vec![Vec::new(); by.len()]);
        Self { selection, forest, by, recursion, nodes: vec![TreeNode::default()], copies, uncopied: Vec::new() }
    }

    fn add(&mut self, keys: &[Key], code: u32, value: i64) {
        let mut end = ROOT;
        for (level, key) in keys.iter().enumerate() {
            end = match *key {
                _ if self.by[level].is_call_stack() => self.copy_path(level, end, code),
                Key::Path(path) => self.copy_path(level, end, path),
                Key::Label(label) => self.child(end, label),
            };
        }
        self.nodes[end as usize].total += value;
    }

    fn copy_path(&mut self, level: usize, base: u32, mut path: u32) -> u32 {
        if self.copies[level].is_empty() {
            self.copies[level] = vec![[ROOT; 2]; self.forest.count()];
        }
        let mut end = base;
        while path != forest::TOP {
            let [copied_under, copy] = self.copies[level][path as usize];
            if copied_under == base && copy != ROOT {
                end = copy;
                break;
            }
            self.uncopied.push(path);
            path = self.forest.parent(path);
        }
        while let Some(node) = self.uncopied.pop() {
            if !self.selection.hides(node, &self.by[level]) {
                let label = self.forest.label(node, &self.by[level]);
                end = self.earlier_turn(end, label).unwrap_or_else(|| self.push(end, label));
            }
            self.copies[level][node as usize] = [base, end];
        }
        end
    }

    /// If `label` under `parent` would complete the second turn of a cycle, the end of the first turn.
    fn earlier_turn(&self, parent: u32, label: LabelId) -> Option<u32> {
        if self.recursion == Recursion::Keep {
            return None;
        }
        let (mut labels, mut path) = ([label; 2 * LONGEST_CYCLE], [parent; 2 * LONGEST_CYCLE]);
        let (mut length, mut node) = (1, parent);
        while node != ROOT && length < labels.len() {
            (labels[length], path[length]) = (self.nodes[node as usize].label, node);
            (length, node) = (length + 1, self.nodes[node as usize].parent);
        }
        let repeats = |&cycle: &usize| labels[cycle] == label && labels[..cycle] == labels[cycle..2 * cycle];
        (1..=length / 2).find(repeats).map(|cycle| path[cycle])
    }

    /// Reuses the newest child if it has this label, which it does for all but a group's first stack.
    fn child(&mut self, parent: u32, label: LabelId) -> u32 {
        match self.nodes[parent as usize].first_child {
            newest if newest != ROOT && self.nodes[newest as usize].label == label => newest,
            _ => self.push(parent, label),
        }
    }

    fn push(&mut self, parent: u32, label: LabelId) -> u32 {
        let node = self.nodes.len() as u32;
        let next_sibling = std::mem::replace(&mut self.nodes[parent as usize].first_child, node);
        self.nodes.push(TreeNode { parent, label, next_sibling, ..TreeNode::default() });
        node
    }

    fn finish(mut self) -> Tree {
        for index in (1..self.nodes.len()).rev() {
            let TreeNode { parent, total, .. } = self.nodes[index];
            self.nodes[parent as usize].total += total;
        }
        Tree { nodes: self.nodes }
    }
}

impl Tree {
    pub fn total(&self) -> i64 {
        self.nodes[ROOT as usize].total
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.nodes[..])
    }

    /// The cost of every label that has one: the largest self first, then the largest total.
    pub fn costs(&self, labels: &Labels) -> Vec<(LabelId, Cost)> {
        let costs = (0..).map(LabelId).zip(self.costs_by(labels.count(), |label| Some(label.index())));
        let mut costs: Vec<_> = costs.filter(|(_, cost)| cost.total != 0).collect();
        costs.sort_unstable_by(|(a, a_cost), (b, b_cost)| {
            let size = |cost: &Cost| Reverse((cost.own, cost.total));
            size(a_cost).cmp(&size(b_cost)).then_with(|| labels.order(*a, *b))
        });
        costs
    }

    /// The cost of each of `slots` slots, which labels may share.
    pub fn costs_by(&self, slots: usize, slot_of: impl Fn(LabelId) -> Option<usize>) -> Vec<Cost> {
        let (mut costs, mut on_path) = (vec![Cost::default(); slots], vec![0u32; slots]);
        let mut current = self.nodes[ROOT as usize].first_child;
        while current != ROOT {
            let mut node = &self.nodes[current as usize];
            if let Some(slot) = slot_of(node.label) {
                costs[slot].own += self.own(current);
                costs[slot].total += if on_path[slot] == 0 { node.total } else { 0 };
                on_path[slot] += 1;
            }
            current = node.first_child;
            while current == ROOT {
                if let Some(slot) = slot_of(node.label) {
                    on_path[slot] -= 1;
                }
                current = node.next_sibling;
                if node.parent == ROOT {
                    break;
                }
                node = &self.nodes[node.parent as usize];
            }
        }
        costs
    }

    /// The cost of the paths that hold a label which passes `test`.
    pub fn matched(&self, test: impl FnMut(LabelId) -> bool) -> i64 {
        self.outermost(test).map(|node| self.nodes[node as usize].total).sum()
    }

    /// The labels right above those that pass `test`, with the cost that lies there, the largest first.
    pub fn callers_of(&self, labels: &Labels, test: impl FnMut(LabelId) -> bool) -> Vec<(LabelId, i64)> {
        let mut costs = BTreeMap::new();
        for node in self.outermost(test).map(|node| &self.nodes[node as usize]) {
            *costs.entry(self.nodes[node.parent as usize].label).or_default() += node.total;
        }
        let mut costs: Vec<(LabelId, i64)> = costs.into_iter().filter(|(_, cost)| *cost != 0).collect();
        costs.sort_by(|(a, a_cost), (b, b_cost)| b_cost.cmp(a_cost).then_with(|| labels.order(*a, *b)));
        costs
    }

    /// The nodes whose label passes `test`, and none of whose ancestors' does.
    pub(crate) fn outermost(&self, mut test: impl FnMut(LabelId) -> bool) -> impl Iterator<Item = u32> {
        let mut inside = vec![false; self.nodes.len()];
        (1..self.nodes.len() as u32).filter(move |&index| {
            let node = &self.nodes[index as usize];
            let below_match = inside[node.parent as usize];
            inside[index as usize] = below_match || test(node.label);
            inside[index as usize] && !below_match
        })
    }

    /// Worked out when needed, since nesting code under many threads makes tens of millions of nodes.
    pub(crate) fn own(&self, node: u32) -> i64 {
        self.children(node).fold(self.nodes[node as usize].total, |own, child| own - self.nodes[child as usize].total)
    }

    pub(crate) fn children(&self, node: u32) -> impl Iterator<Item = u32> {
        let present = |node| Some(node).filter(|&node| node != ROOT);
        let first = present(self.nodes[node as usize].first_child);
        std::iter::successors(first, move |&child| present(self.nodes[child as usize].next_sibling))
    }
}
