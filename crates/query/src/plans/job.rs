//! A program's queries as a whole: its dearest lines, operators and expressions. Serialised, it is part of `report --json`.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Plan;
use super::gaps::Gaps;
use super::identity::plan_of;
use super::titles::{kind_of, split_line};
use crate::Selection;

#[derive(Debug, Serialize)]
pub struct Ranked {
    pub name: String,
    pub total: i64,
    /// Of a line, what costs most in it. Of anything else, where it costs most.
    pub mostly: String,
}

#[derive(Debug, Serialize)]
pub struct Job<'p> {
    /// Of all queries.
    pub total: i64,
    pub lines: Vec<Ranked>,
    pub operators: Vec<Ranked>,
    /// With UDFs.
    pub expressions: Vec<Ranked>,
    pub gaps: Option<Gaps>,
    /// The repeats of one plan are one, and the costliest is first.
    #[serde(skip)]
    pub plans: Vec<Plan<'p>>,
}

#[derive(Default)]
struct Ranking(BTreeMap<String, BTreeMap<String, i64>>);

impl Ranking {
    fn add(&mut self, name: &str, part: &str, value: i64) {
        if value != 0 {
            *self.0.entry(name.into()).or_default().entry(part.into()).or_default() += value;
        }
    }

    fn first(self, count: usize) -> Vec<Ranked> {
        let ranked = |(name, parts): (String, BTreeMap<String, i64>)| Ranked {
            name,
            total: parts.values().sum(),
            mostly: parts.into_iter().max_by_key(|&(_, value)| value).unwrap_or_default().0,
        };
        let mut all = Vec::from_iter(self.0.into_iter().map(ranked));
        all.sort_by_key(|it| -it.total);
        all.truncate(count);
        all
    }
}

impl<'p> Selection<'p> {
    /// As [`Self::plans`], with the repeats of one plan added to the first.
    pub(super) fn distinct_plans(&self) -> Vec<Plan<'p>> {
        let mut plans = self.plans();
        plans.sort_by_key(|plan| plan.started);
        let (mut distinct, mut indexes) = (Vec::<Plan>::new(), FxHashMap::default());
        for plan in plans {
            let identity = plan_of(plan.name, plan.operators[..plan.planned].iter().map(|it| &it.step));
            let index = *indexes.entry(identity).or_insert(distinct.len());
            match distinct.get_mut(index) {
                Some(first) => first.add_repeat(plan),
                None => distinct.push(plan),
            }
        }
        distinct.sort_by_key(|plan| (-plan.total, plan.name));
        distinct
    }

    /// Nothing without queries. Each list has at most `top` entries.
    pub fn job(&self, top: usize) -> Option<Job<'p>> {
        let plans = Some(self.distinct_plans()).filter(|plans| !plans.is_empty())?;
        let [mut lines, mut operators, mut expressions] = <[Ranking; 3]>::default();
        for plan in &plans {
            for operator in &plan.operators {
                let (kind, own_line) = (kind_of(&operator.step.name), split_line(&operator.step.name).1);
                let placed = own_line.map_or(kind.into(), |line| format!("{kind} at {line}"));
                operators.add(&placed, plan.name, operator.own);
                let (line, mut rest) = (own_line.or(split_line(plan.name).1), operator.own);
                for expression in &operator.expressions {
                    expressions.add(expression.name, kind, expression.total);
                    let (name, own_line) = split_line(expression.name);
                    if let Some(line) = own_line.or(line) {
                        lines.add(line, &name, expression.total);
                    }
                    rest -= expression.total;
                }
                if let Some(line) = line {
                    lines.add(line, kind, rest);
                }
            }
        }
        Some(Job {
            total: plans.iter().map(|plan| plan.total).sum(),
            lines: lines.first(top),
            operators: operators.first(top),
            expressions: expressions.first(top),
            gaps: self.profile.driver_gaps(self.window),
            plans,
        })
    }
}
