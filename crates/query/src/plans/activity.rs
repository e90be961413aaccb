//! Cost by operator over time, and by line of generated code.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::forest::TOP;
use crate::timeline::Buckets;
use crate::{Axis, Selection};

#[derive(Debug, Serialize)]
pub struct OperatorLane<'p> {
    pub name: &'p str,
    pub values: Vec<i64>,
}

impl<'p> Selection<'p> {
    /// Gives each stack to the last line of `file` on it. A line thus has the libraries that it calls, and not the
    /// other lines.
    pub fn innermost_lines(&self, file: &str) -> Vec<(u32, i64)> {
        let (labels, forest) = (&self.profile.labels, &self.profile.forest);
        let (mut is_in_file, mut lines) = (labels.test(|label| label.line != 0 && label.file == file), BTreeMap::new());
        for (leaf, value) in self.by_node() {
            let path = std::iter::successors(Some(leaf), |&node| Some(forest.parent(node)).filter(|&it| it != TOP));
            if let Some(label) = path.map(|node| forest.label(node, &Axis::Line)).find(|&label| is_in_file(label)) {
                *lines.entry(labels.get(label).line).or_default() += value;
            }
        }
        lines.into_iter().collect()
    }

    /// A lane for each operator of a query that has a cost, by name.
    pub fn operator_lanes(&self, query: &str, buckets: Buckets) -> Vec<OperatorLane<'p>> {
        let (profile, mut lanes) = (self.profile, Vec::<OperatorLane>::new());
        let mut lane_of_node = FxHashMap::default();
        let mut lane_of = |node| {
            let name = profile.levels(node).filter(|levels| levels.query == query)?.operator;
            Some(lanes.iter().position(|lane| lane.name == name).unwrap_or_else(|| {
                lanes.push(OperatorLane { name, values: buckets.zeros() });
                lanes.len() - 1
            }))
        };
        let nodes = profile.contexts.iter().map(|context| context.operator);
        let indexes: Vec<_> = nodes.map(|node| *lane_of_node.entry(node).or_insert_with(|| lane_of(node))).collect();
        for (row, _) in self.rows() {
            if let Some(lane) = indexes[row.context as usize] {
                self.spread(&row, buckets, &mut lanes[lane].values);
            }
        }
        lanes.retain(|lane| lane.values.iter().any(|&value| value != 0));
        lanes.sort_by_key(|lane| lane.name);
        lanes
    }
}
