//! The cost of each query's operators and stages. Serialised, it is part of `report --json`.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{Shape, Stage, Step};
use crate::forest::{NO_OPERATOR, TOP};
use crate::{Axis, Profile, Selection, Window};

/// Where a path has its operator, after its query and its stage.
const OPERATOR_DEPTH: usize = 2;

#[derive(Debug, Serialize)]
pub struct Plan<'p> {
    pub name: &'p str,
    pub elapsed: Option<i64>,
    pub total: i64,
    /// The final plan in preorder. Markers follow, and operators that ran and are not in it.
    pub operators: Vec<OperatorCost<'p>>,
    pub stages: Vec<StageCost>,
    /// It had not ended, so its rows are unknown.
    pub running: bool,
    #[serde(skip)]
    pub started: Option<i64>,
    /// How many of the operators are those of the plan.
    #[serde(skip)]
    pub planned: usize,
    /// How many queries it stands for.
    #[serde(skip)]
    pub repeats: usize,
}

#[derive(Debug, Default, Serialize)]
pub struct OperatorCost<'p> {
    #[serde(flatten)]
    pub step: Step,
    #[serde(rename = "self")]
    pub own: i64,
    /// For each row that it took in, or that it put out if it has no input.
    pub per_row: Option<f64>,
    /// Those in which it has a cost.
    pub stages: Vec<&'p str>,
    /// The costliest first.
    pub expressions: Vec<Expression<'p>>,
}

#[derive(Debug, Serialize)]
pub struct Expression<'p> {
    pub name: &'p str,
    pub total: i64,
}

#[derive(Debug, Serialize)]
pub struct StageCost {
    #[serde(flatten)]
    pub stage: Stage,
    pub total: i64,
}

/// The levels of an operator path.
pub(super) struct Levels<'p> {
    pub query: &'p str,
    pub stage: Option<&'p str>,
    pub operator: &'p str,
    pub expression: Option<&'p str>,
}

impl Profile {
    /// Nothing for an event without an operator. Its plan says at which level the operators are.
    pub(super) fn levels(&self, mut node: u32) -> Option<Levels<'_>> {
        let mut names = Vec::new();
        while node != TOP && node != NO_OPERATOR {
            names.push(self.labels.get(self.forest.label(node, &Axis::Code)).name);
            node = self.forest.parent(node);
        }
        names.reverse();
        let shape = self.shape(names.first()?);
        let planned = shape.and_then(|shape| names.iter().rposition(|name| shape.step(name).is_some()));
        let depth = planned.unwrap_or(OPERATOR_DEPTH.min(names.len() - 1));
        let (stage, expression) = (names.get(1).filter(|_| depth > 1).copied(), names.get(depth + 1).copied());
        Some(Levels { query: names[0], stage, operator: names[depth], expression })
    }
}

impl<'p> Plan<'p> {
    fn new(name: &'p str, shape: &'p Shape, costs: Vec<(Levels<'p>, i64)>, window: Window) -> Self {
        let planned = shape.steps.iter().map(|step| OperatorCost { step: step.clone(), ..OperatorCost::default() });
        let mut plan = Self {
            name,
            elapsed: shape.elapsed(),
            total: 0,
            operators: planned.collect(),
            stages: shape.stages.iter().map(|stage| StageCost { stage: stage.clone(), total: 0 }).collect(),
            running: shape.is_running(),
            planned: shape.steps.len(),
            repeats: 1,
            started: shape.runs.first().map(|run| run.started),
        };
        for (levels, value) in costs {
            plan.add(shape, &levels, value);
        }
        plan.operators[shape.steps.len()..].sort_by_key(|operator| -operator.own);
        // Rows are counted for the whole query, so they say nothing of a part of its time.
        let is_whole = shape.runs.iter().all(|run| window.from <= run.started && run.ended <= window.to);
        for operator in &mut plan.operators {
            let rows = operator.step.rows_in.or(operator.step.rows).filter(|&rows| is_whole && rows > 0);
            operator.per_row = rows.map(|rows| operator.own as f64 / rows as f64);
            operator.expressions.sort_by_key(|expression| (-expression.total, expression.name));
        }
        plan
    }

    fn add(&mut self, shape: &Shape, levels: &Levels<'p>, value: i64) {
        self.total += value;
        let mut stages = self.stages.iter_mut();
        if let Some(stage) = stages.find(|it| Some(&*it.stage.name) == levels.stage) {
            stage.total += value;
        }

        let unplanned = || self.operators.iter().rposition(|operator| operator.step.name == levels.operator);
        let index = shape.step(levels.operator).or_else(unplanned).unwrap_or_else(|| {
            let step = Step { name: levels.operator.into(), ..Step::default() };
            self.operators.push(OperatorCost { step, ..OperatorCost::default() });
            self.operators.len() - 1
        });
        let OperatorCost { own, stages, expressions, .. } = &mut self.operators[index];
        *own += value;
        stages.extend(levels.stage.filter(|stage| !stages.contains(stage)));
        if let Some(name) = levels.expression {
            add_expression(expressions, Expression { name, total: value });
        }
    }

    /// The other has the same operators in its plan.
    pub(super) fn add_repeat(&mut self, other: Self) {
        let sum = |one: Option<i64>, other: Option<i64>| {
            one.zip(other).map(|(one, other)| one.saturating_add(other)).or(one).or(other)
        };
        self.repeats += 1;
        self.total += other.total;
        self.elapsed = sum(self.elapsed, other.elapsed);
        for (index, operator) in other.operators.into_iter().enumerate() {
            let named = || self.operators.iter().rposition(|known| known.step.name == operator.step.name);
            let Some(index) = (index < self.planned).then_some(index).or_else(named) else {
                self.operators.push(operator);
                continue;
            };
            let known = &mut self.operators[index];
            known.own += operator.own;
            known.step.rows = sum(known.step.rows, operator.step.rows);
            known.step.rows_in = sum(known.step.rows_in, operator.step.rows_in);
            let rows = known.per_row.or(operator.per_row).and(known.step.rows_in.or(known.step.rows));
            known.per_row = rows.map(|rows| known.own as f64 / rows as f64);
            for expression in operator.expressions {
                add_expression(&mut known.expressions, expression);
            }
            known.expressions.sort_by_key(|expression| (-expression.total, expression.name));
        }
        for (index, StageCost { stage, total }) in other.stages.into_iter().enumerate() {
            match self.stages.get_mut(index) {
                Some(known) => {
                    known.total += total;
                    known.stage.add(stage.elapsed, stage.work);
                }
                None => self.stages.push(StageCost { stage, total }),
            }
        }
    }
}

fn add_expression<'p>(expressions: &mut Vec<Expression<'p>>, added: Expression<'p>) {
    match expressions.iter_mut().find(|known| known.name == added.name) {
        Some(known) => known.total += added.total,
        None => expressions.push(added),
    }
}

impl OperatorCost<'_> {
    pub fn cost_of(&self, expression: &str) -> i64 {
        self.expressions.iter().find(|it| it.name == expression).map_or(0, |it| it.total)
    }
}

impl<'p> Selection<'p> {
    /// The queries that have a cost and that their engine has described, the costliest first.
    pub fn plans(&self) -> Vec<Plan<'p>> {
        let profile = self.profile;
        if profile.plans.shapes.is_empty() {
            return Vec::new();
        }
        let mut by_node = BTreeMap::<u32, i64>::new();
        for (context, value) in self.by_context().filter(|&(_, value)| value != 0) {
            *by_node.entry(context.operator).or_default() += value;
        }
        let mut by_query = FxHashMap::<_, Vec<_>>::default();
        for (levels, value) in by_node.into_iter().filter_map(|(node, value)| Some((profile.levels(node)?, value))) {
            by_query.entry(levels.query).or_default().push((levels, value));
        }
        let plan = |(name, costs)| Some(Plan::new(name, profile.shape(name)?, costs, self.window));
        let mut plans: Vec<_> = by_query.into_iter().filter_map(plan).collect();
        plans.sort_by_key(|plan| (-plan.total, plan.name));
        plans
    }
}
