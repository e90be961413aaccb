//! A selection as one path for each event, with equal paths merged. Exports and diffs are made from it.

use rustc_hash::FxHashMap;

use crate::{Axis, Key, LabelId, Selection, forest};

/// The part of an event that was selected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Amount {
    /// Where its path ends, in [`Paths::nodes`].
    pub node: u32,
    /// Its index in [`crate::Profile::tracks`].
    pub track: u32,
    /// Its index in [`crate::Profile::context_keys`].
    pub context: u32,
    pub time: i64,
    pub duration: i64,
    pub value: i64,
    pub samples: i64,
}

pub struct Paths {
    /// Each node's parent, which comes before it, and its label. The first stands for the parent of the roots.
    pub nodes: Vec<(u32, LabelId)>,
    /// In no order.
    pub amounts: Vec<Amount>,
}

impl Paths {
    /// The nodes of a path, from its end to its root.
    pub fn upwards(&self, end: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(end), |&node| Some(self.nodes[node as usize].0)).take_while(|&node| node != 0)
    }

    /// The value and the samples of the events that end in each node.
    pub fn own(&self) -> Vec<(i64, i64)> {
        let mut sums = vec![(0, 0); self.nodes.len()];
        for amount in &self.amounts {
            let sum = &mut sums[amount.node as usize];
            *sum = (sum.0 + amount.value, sum.1 + amount.samples);
        }
        sums
    }
}

impl Selection<'_> {
    pub fn paths(&self, by: &[Axis]) -> Paths {
        let profile = self.profile;
        let keys: Vec<Vec<_>> = by.iter().map(|axis| profile.context_keys(axis).collect()).collect();
        let (mut merger, mut amounts) = (Merger::new(self, by), Vec::new());
        for (row, value) in self.rows() {
            let node = keys.iter().enumerate().fold(0, |end, (level, keys)| match keys[row.context as usize] {
                _ if by[level].is_call_stack() => merger.copy_path(level, end, self.shown_node(row.stack)),
                Key::Path(path) => merger.copy_path(level, end, path),
                Key::Label(label) => merger.child(end, label),
            });
            // A sample that lies partly in the window is still one.
            let samples = self.portion(&row, row.samples).max(row.samples.min(1));
            let (track, time) = (profile.contexts[row.context as usize].track, row.time.max(self.window.from));
            let duration = (row.time.saturating_add(row.duration).min(self.window.to).saturating_sub(time)).max(0);
            amounts.push(Amount { node, track, context: row.context, time, duration, value, samples });
        }
        Paths { nodes: merger.nodes, amounts }
    }
}

struct Merger<'a> {
    selection: &'a Selection<'a>,
    by: &'a [Axis],
    nodes: Vec<(u32, LabelId)>,
    children: FxHashMap<(u32, LabelId), u32>,
    /// For each axis and forest node: the node that its path was last copied under, and where that copy ends.
    copies: Vec<Vec<(u32, u32)>>,
    uncopied: Vec<u32>,
}

impl<'a> Merger<'a> {
    fn new(selection: &'a Selection<'a>, by: &'a [Axis]) -> Self {
        let (nodes, copies) = (vec![(0, LabelId::ALL)], vec![Vec::new(); by.len()]);
        Self { selection, by, nodes, children: FxHashMap::default(), copies, uncopied: Vec::new() }
    }

    fn child(&mut self, parent: u32, label: LabelId) -> u32 {
        *self.children.entry((parent, label)).or_insert_with(|| {
            self.nodes.push((parent, label));
            self.nodes.len() as u32 - 1
        })
    }

    fn copy_path(&mut self, level: usize, base: u32, mut path: u32) -> u32 {
        let forest = &self.selection.profile.forest;
        self.copies[level].resize(forest.count(), (u32::MAX, 0));
        while path != forest::TOP && self.copies[level][path as usize].0 != base {
            self.uncopied.push(path);
            path = forest.parent(path);
        }
        let mut end = if path == forest::TOP { base } else { self.copies[level][path as usize].1 };
        while let Some(node) = self.uncopied.pop() {
            if !self.selection.hides(node, &self.by[level]) {
                end = self.child(end, forest.label(node, &self.by[level]));
            }
            self.copies[level][node as usize] = (base, end);
        }
        end
    }
}
