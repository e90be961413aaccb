//! The tables of a finished diff.

use std::cmp::Reverse;

use ascribe_model::Unit;
use serde::Serialize;

use super::noise::{self, Judge};
use super::{Basis, Change, Costs, Diff, Name, Node, PlanChange, Runs};
use crate::Limits;

/// The least power of the input's size that counts as faster than the input. Below it lies `n - 1`.
const FASTER: f64 = 1.1;
/// What the smaller input did not reach has no power, and is listed from this share of the larger run on.
const NOTABLE_NEWCOMER: f64 = 0.01;

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub metric: String,
    pub unit: Unit,
    #[serde(flatten)]
    pub basis: Basis,
    pub before: Runs,
    pub after: Runs,
    /// What percentages are of: the total of BEFORE, times the factor of a growth.
    pub denominator: i64,
    pub change: Change,
}

/// A name, or a node of the tree.
#[derive(Clone, Debug, Serialize)]
pub struct Row<'c> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth: Option<u32>,
    #[serde(flatten)]
    pub name: &'c Name,
    #[serde(rename = "self")]
    pub own: Change,
    pub total: Change,
}

#[derive(Clone, Debug, Serialize)]
pub struct ChangedPath {
    /// From the root. Empty for the whole profile.
    pub path: Vec<String>,
    /// Whether the path is one name, with its cost under all its callers.
    pub anywhere: bool,
    #[serde(flatten)]
    pub change: Change,
    /// For a growth: the power of the input's size that it grows with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exponent: Option<f64>,
}

pub struct Comparison {
    pub summary: Summary,
    diff: Diff,
    judge: Judge,
}

impl Diff {
    /// Nothing unless both sides have a run.
    pub fn compare(mut self) -> Option<Comparison> {
        let ([before, after], (metric, unit)) = (std::mem::take(&mut self.sides), self.metric.take()?);
        if before.runs == 0 || after.runs == 0 {
            return None;
        }
        self.children = Default::default();
        // A node with all of its parent's cost is the same test again.
        let sums = |node: &Node| node.costs.total.map(|tally| tally.sum);
        let is_test = |node: &&Node| {
            noise::is_testable(&node.costs.total) && sums(node) != sums(&self.nodes[node.parent as usize])
        };
        let judge = Judge {
            runs: [before.runs as f64, after.runs as f64],
            scale: if self.basis == Basis::Normalised { before.total as f64 } else { 1.0 },
            factor: if let Basis::Growth(factor) = self.basis { factor } else { 1.0 },
            deviations: noise::deviations(1 + self.nodes.iter().filter(is_test).count()),
        };
        let change = judge.change(&self.nodes[0].costs.total);
        let denominator = (change.before as f64 * judge.factor) as i64;
        let summary = Summary { metric, unit, basis: self.basis, before, after, denominator, change };
        Some(Comparison { summary, diff: self, judge })
    }
}

impl Comparison {
    fn row(&self, depth: Option<u32>, name: u32, costs: &Costs) -> Row<'_> {
        let name = &self.diff.names.list[name as usize];
        Row { depth, name, own: self.judge.change(&costs.own), total: self.judge.change(&costs.total) }
    }

    /// Every name: those whose own cost changed beyond noise first, then by the size of that change.
    pub fn names(&self) -> Vec<Row<'_>> {
        // A plan's operators have names whether or not the diff is by operator.
        let mut is_used = vec![false; self.diff.by_name.len()];
        for node in &self.diff.nodes {
            is_used[node.name as usize] = true;
        }
        let used = (1..).zip(&self.diff.by_name[1..]).filter(|&(name, _)| is_used[name as usize]);
        let mut rows: Vec<_> = used.map(|(name, it)| self.row(None, name, it)).collect();
        rows.sort_by_key(|Row { own, total, name, .. }| {
            let size = (own.significant, own.delta.unsigned_abs(), total.delta.unsigned_abs(), own.after, total.after);
            (Reverse(size), &name.name, name.line)
        });
        rows
    }

    pub fn plan_changes(&self) -> Vec<PlanChange> {
        self.diff.plans.changes(&self.diff.names)
    }

    /// In preorder from the root, at depth zero. A node's size is that of its two sides together.
    pub fn tree(&self, limits: Limits) -> Vec<Row<'_>> {
        let size = |node: &Node| {
            let Change { before, after, .. } = self.judge.change(&node.costs.total);
            before.saturating_abs().saturating_add(after.saturating_abs())
        };
        let mut sizes: Vec<_> = self.diff.nodes.iter().map(size).collect();
        let mut least = (sizes[0] as f64 * limits.min_share) as i64;
        if sizes.len() > limits.max_rows {
            least = least.max(sizes.select_nth_unstable_by_key(limits.max_rows, |&it| Reverse(it)).1.saturating_add(1));
        }
        let (mut depths, mut rows) = (vec![None; sizes.len()], Vec::new());
        for index in self.diff.preorder(size) {
            let node = &self.diff.nodes[index as usize];
            let below_parent = depths[node.parent as usize].filter(|_| size(node) >= least).map(|depth| depth + 1);
            let depth = if index == 0 { Some(0) } else { below_parent };
            depths[index as usize] = depth;
            rows.extend(depth.map(|_| self.row(depth, node.name, &node.costs)));
        }
        rows
    }

    /// The innermost nodes whose total changed beyond noise, the largest change first.
    pub fn changed_paths(&self, limit: usize) -> Vec<ChangedPath> {
        self.listed(self.innermost(|change| change.significant), limit)
    }

    /// What grew beyond noise, and by more than this share of the denominator: the innermost such nodes,
    /// and names that do so only over all their callers.
    pub fn regressions(&self, share: f64, limit: usize) -> Vec<ChangedPath> {
        let bar = share * self.summary.denominator.saturating_abs() as f64;
        let fails = |change: &Change| {
            let is_growth = matches!(self.summary.basis, Basis::Growth(_));
            change.significant && change.delta as f64 > bar && (!is_growth || self.outgrows(change))
        };
        let mut named = vec![false; self.diff.by_name.len()];
        for node in self.diff.nodes.iter().filter(|node| fails(&self.judge.change(&node.costs.total))) {
            named[node.name as usize] = true;
        }
        let scattered = (1..).zip(&self.diff.by_name[1..]).filter(|&(name, _)| !named[name as usize]);
        let scattered = scattered.map(|(name, costs)| self.row(None, name, costs)).filter(|row| fails(&row.total));
        let mut found = self.listed(self.innermost(fails), limit);
        found.extend(scattered.map(|row| self.changed(vec![row.name.text()], true, row.total)));
        found.sort_by_key(|found| Reverse(found.change.delta));
        found.truncate(limit);
        found
    }

    /// The contexts whose own cost grows faster than the input, the largest excess first.
    pub fn outgrowing(&self, limit: usize) -> Vec<ChangedPath> {
        let changes = (0..).zip(&self.diff.nodes).map(|(index, node)| (index, self.judge.change(&node.costs.own)));
        self.listed(changes.filter(|(_, change)| change.significant && self.outgrows(change)).collect(), limit)
    }

    fn outgrows(&self, change: &Change) -> bool {
        let is_notable = change.after as f64 >= NOTABLE_NEWCOMER * self.summary.change.after as f64;
        self.exponent(change).map_or(change.delta > 0 && is_notable, |exponent| exponent >= FASTER)
    }

    fn exponent(&self, change: &Change) -> Option<f64> {
        let Basis::Growth(factor) = self.summary.basis else { return None };
        Some((change.after as f64 / change.before as f64).log(factor)).filter(|exponent| exponent.is_finite())
    }

    /// The nodes that pass `test`, without those that have a child which passes it in the same direction.
    fn innermost(&self, test: impl Fn(&Change) -> bool) -> Vec<(u32, Change)> {
        let (mut explained, mut found) = (vec![[false; 2]; self.diff.nodes.len()], Vec::new());
        for (index, node) in self.diff.nodes.iter().enumerate().rev() {
            let change = self.judge.change(&node.costs.total);
            let direction = usize::from(change.delta > 0);
            if test(&change) {
                if !explained[index][direction] {
                    found.push((index as u32, change));
                }
                explained[node.parent as usize][direction] = true;
            }
        }
        found
    }

    fn listed(&self, mut found: Vec<(u32, Change)>, limit: usize) -> Vec<ChangedPath> {
        found.sort_by_key(|&(index, change)| (Reverse(change.delta.unsigned_abs()), index));
        let path = |end: u32| {
            let nodes = std::iter::successors(Some(end), |&node| Some(self.diff.nodes[node as usize].parent));
            let names = nodes.take_while(|&node| node != 0).map(|node| self.diff.nodes[node as usize].name);
            let mut path: Vec<_> = names.map(|name| self.diff.names.list[name as usize].text()).collect();
            path.reverse();
            path
        };
        found.into_iter().take(limit).map(|(index, change)| self.changed(path(index), false, change)).collect()
    }

    fn changed(&self, path: Vec<String>, anywhere: bool, change: Change) -> ChangedPath {
        ChangedPath { path, anywhere, change, exponent: self.exponent(&change) }
    }
}
