//! What changed between two sides, each of one run or several. A [`Diff`] takes the runs one at a time, so they need
//! not be in memory together, and becomes a [`Comparison`].

mod comparison;
mod names;
mod noise;
mod plans;

use std::collections::BTreeSet;

use ascribe_model::{Severity, Status, SymbolKind, Unit, metric};
use rustc_hash::FxHashMap;
use serde::Serialize;

pub use comparison::{ChangedPath, Comparison, Row, Summary};
pub use names::Name;
use names::Names;
pub use noise::Change;
use noise::{Estimate, Tally};
pub use plans::PlanChange;
use plans::{MatchedQuery, PlanMatcher};

use crate::{Paths, Profile, Query, QueryError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Before,
    After,
}

/// What counts as no change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "basis", content = "factor", rename_all = "lowercase")]
pub enum Basis {
    Absolute,
    /// The same share of the run's total.
    Normalised,
    /// This many times as much.
    Growth(f64),
}

/// What is known of one side.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Runs {
    pub runs: usize,
    /// The mean of the runs' totals, as they were recorded.
    pub total: i64,
    pub samples: i64,
    pub warnings: BTreeSet<String>,
    #[serde(skip)]
    sum: i128,
}

/// The tallies of both sides.
#[derive(Clone, Copy, Default)]
struct Costs {
    own: [Tally; 2],
    total: [Tally; 2],
}

struct Node {
    parent: u32,
    name: u32,
    costs: Costs,
}

pub struct Diff {
    query: Query,
    basis: Basis,
    /// That of the first run.
    metric: Option<(String, Unit)>,
    sides: [Runs; 2],
    names: Names,
    plans: PlanMatcher,
    by_name: Vec<Costs>,
    /// The first is the root, and a parent comes before its children.
    nodes: Vec<Node>,
    children: FxHashMap<(u32, u32), u32>,
}

impl Diff {
    pub fn new(query: &Query, basis: Basis) -> Self {
        let (metric, sides, by_name, children) = Default::default();
        let (names, nodes) = (Names::new(), vec![Node { parent: 0, name: 0, costs: Costs::default() }]);
        Self {
            query: query.clone(),
            basis,
            metric,
            sides,
            names,
            plans: PlanMatcher::default(),
            by_name,
            nodes,
            children,
        }
    }

    pub fn add(&mut self, side: Side, run: &Profile) -> Result<(), QueryError> {
        let selection = run.select(&self.query)?;
        let (name, unit) = self.metric.get_or_insert_with(|| (selection.metric.into(), selection.unit));
        if *unit != selection.unit {
            return Err(QueryError::Units(name.clone()));
        }
        let is_exact = name == metric::CALLS;
        self.query = self.query.with_metric(name);
        let paths = selection.paths(&self.query.by);
        let queries = self.plans.add(side, run, &mut self.names);
        let places = self.place(&paths, run, &queries);
        let mut own = vec![Estimate::default(); self.nodes.len()];
        let runs = &mut self.sides[side as usize];
        for amount in &paths.amounts {
            let samples = if is_exact { 0 } else { amount.samples };
            own[places[amount.node as usize] as usize].add(Estimate::new(amount.value, samples));
            runs.samples = runs.samples.saturating_add(samples);
            runs.sum += i128::from(amount.value);
        }
        runs.runs += 1;
        runs.total = (runs.sum / runs.runs as i128) as i64;
        let warnings = run.diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Warning);
        runs.warnings.extend(warnings.map(|warning| warning.message.clone()));
        if run.quality.status != Status::Complete {
            runs.warnings.insert(run.quality.to_string());
        }
        drop(paths);
        self.tally(side as usize, &own);
        Ok(())
    }

    /// The node here of each of a run's.
    fn place(&mut self, paths: &Paths, run: &Profile, queries: &FxHashMap<String, MatchedQuery>) -> Vec<u32> {
        let (mut places, mut names) = (vec![0], vec![None; run.labels.count()]);
        // For each node, the query that it lies in.
        let mut within: Vec<Option<&MatchedQuery>> = vec![None];
        for &(parent, label) in &paths.nodes[1..] {
            let (text, outer) = (run.labels.get(label), within[parent as usize]);
            let is_operator = text.kind == Some(SymbolKind::Operator);
            let query = if is_operator && outer.is_none() { queries.get(text.name) } else { None };
            within.push(outer.or(query));
            // Stages are numbered as they happen to start, and their operators say what they are.
            if is_operator
                && outer.is_some()
                && text.name.strip_prefix("stage ").is_some_and(|it| it.parse::<u64>().is_ok())
            {
                places.push(places[parent as usize]);
                continue;
            }
            let operator = outer.filter(|_| is_operator).and_then(|outer| outer.operators.get(text.name).copied());
            let mut matched = query.map(|query| query.name).or(operator);
            if matched.is_none() && is_operator && outer.is_some() {
                matched = Some(self.names.expression(self.nodes[places[parent as usize] as usize].name, text.name));
            }
            let name = matched.unwrap_or_else(|| *names[label.index()].get_or_insert_with(|| self.names.index(text)));
            let parent = places[parent as usize];
            places.push(*self.children.entry((parent, name)).or_insert_with(|| {
                self.nodes.push(Node { parent, name, costs: Costs::default() });
                self.nodes.len() as u32 - 1
            }));
        }
        places
    }

    fn tally(&mut self, side: usize, own: &[Estimate]) {
        let mut total = own.to_vec();
        for index in (1..total.len()).rev() {
            let part = total[index];
            total[self.nodes[index].parent as usize].add(part);
        }
        let mut by_name = vec![[Estimate::default(); 2]; self.names.list.len()];
        let (mut path, mut on_path) = (Vec::<u32>::new(), vec![0u32; by_name.len()]);
        for index in self.preorder(|_| 0) {
            let Node { parent, name, .. } = self.nodes[index as usize];
            while let Some(left) = path.pop_if(|last| *last != parent) {
                on_path[self.nodes[left as usize].name as usize] -= 1;
            }
            let [name_own, name_total] = &mut by_name[name as usize];
            name_own.add(own[index as usize]);
            if on_path[name as usize] == 0 {
                name_total.add(total[index as usize]);
            }
            on_path[name as usize] += 1;
            path.push(index);
        }
        let scaled = |part: Estimate| if self.basis == Basis::Normalised { part.share_of(total[0]) } else { part };
        let add = |costs: &mut Costs, [own, total]: [Estimate; 2]| {
            costs.own[side].add(scaled(own));
            costs.total[side].add(scaled(total));
        };
        self.by_name.resize(by_name.len(), Costs::default());
        for (costs, estimates) in self.by_name.iter_mut().zip(by_name) {
            add(costs, estimates);
        }
        for (index, node) in self.nodes.iter_mut().enumerate() {
            add(&mut node.costs, [own[index], total[index]]);
        }
    }

    /// Every node, each before its descendants. Of siblings, the one of the largest `size` is first.
    fn preorder(&self, size: impl Fn(&Node) -> i64) -> Vec<u32> {
        let mut siblings: Vec<_> =
            (1..).zip(&self.nodes[1..]).map(|(at, node)| (node.parent, size(node), at)).collect();
        siblings.sort_unstable();
        let (mut order, mut pending) = (Vec::with_capacity(self.nodes.len()), vec![0]);
        while let Some(node) = pending.pop() {
            order.push(node);
            let later = &siblings[siblings.partition_point(|sibling| sibling.0 < node)..];
            pending.extend(later.iter().take_while(|sibling| sibling.0 == node).map(|sibling| sibling.2));
        }
        order
    }
}
