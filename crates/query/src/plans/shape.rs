//! What the engine said of each query, whichever recorder wrote it. Executions of one name add up.

use std::collections::BTreeMap;

use ascribe_model::{Batch, Operator, QueryRun, Region, StageWork};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::Profile;

/// Parts of the names of operators that put out each row that they take in, and so do not count them.
const KEEP_ROWS: [&str; 5] = ["Project", "Sort ", "Window ", "Result", "Union"];

/// An operator of a final plan.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Step {
    pub name: String,
    /// The index of its consumer, which comes before it.
    pub parent: Option<usize>,
    pub detail: String,
    pub rows_in: Option<i64>,
    pub rows: Option<i64>,
    pub fused: Option<i64>,
    pub fell_back: bool,
}

/// All attempts at a stage.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Stage {
    pub name: String,
    pub elapsed: i64,
    #[serde(flatten)]
    pub work: StageWork,
}

#[derive(Debug, Default)]
pub struct Shape {
    pub runs: Vec<QueryRun>,
    /// In preorder.
    pub steps: Vec<Step>,
    pub stages: Vec<Stage>,
    pub regions: Vec<Region>,
    by_name: FxHashMap<String, usize>,
}

#[derive(Default)]
pub(crate) struct Plans {
    pub shapes: BTreeMap<String, Shape>,
    /// When each stage ran, by its start.
    pub busy: Vec<(i64, i64)>,
    listings: FxHashMap<String, String>,
}

fn add(sum: &mut i64, amount: i64) {
    *sum = sum.saturating_add(amount);
}

impl Stage {
    pub(super) fn add(&mut self, elapsed: i64, work: StageWork) {
        add(&mut self.elapsed, elapsed);
        let sum = &mut self.work;
        add(&mut sum.tasks, work.tasks);
        add(&mut sum.spilled, work.spilled);
        add(&mut sum.shuffle_read, work.shuffle_read);
        add(&mut sum.shuffle_written, work.shuffle_written);
        add(&mut sum.fetch_wait, work.fetch_wait);
        add(&mut sum.gc, work.gc);
        if work.longest_task >= sum.longest_task {
            (sum.median_task, sum.longest_task, sum.straggler) = (work.median_task, work.longest_task, work.straggler);
            sum.balance = work.balance;
        }
    }
}

impl Shape {
    pub fn step(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub fn elapsed(&self) -> Option<i64> {
        let ended = self.runs.iter().filter(|run| !run.is_running);
        ended.map(|run| run.ended.saturating_sub(run.started)).reduce(i64::saturating_add)
    }

    pub fn is_running(&self) -> bool {
        self.runs.iter().any(|run| run.is_running)
    }

    /// `indexes` are the steps of the positions so far.
    fn add_step(&mut self, operator: Operator, indexes: &mut FxHashMap<i64, usize>) {
        let Operator { name, position, parent, detail, rows, fused, fell_back, .. } = operator;
        let index = self.step(&name).unwrap_or(self.steps.len());
        let parent = parent.and_then(|parent| indexes.get(&parent).copied()).filter(|&parent| parent < index);
        indexes.insert(position, index);
        match self.steps.get_mut(index) {
            Some(known) => known.rows = known.rows.zip(rows).map(|(known, more)| known.saturating_add(more)),
            None => {
                self.by_name.insert(name.clone(), index);
                self.steps.push(Step { name, parent, detail, rows_in: None, rows, fused, fell_back });
            }
        }
    }

    fn count_rows(&mut self) {
        // Of each step's inputs so far: nothing without any, and then whether all are known.
        let mut inputs: Vec<Option<Option<i64>>> = vec![None; self.steps.len()];
        for (index, step) in self.steps.iter_mut().enumerate().rev() {
            step.rows_in = inputs[index].flatten();
            if KEEP_ROWS.iter().any(|start| step.name.starts_with(start)) {
                step.rows = step.rows.or(step.rows_in);
            }
            // A subquery gives its consumer a value, and no rows.
            if let Some(parent) = step.parent.filter(|_| !step.name.contains("Subquery")) {
                let sum = inputs[parent].unwrap_or(Some(0)).zip(step.rows);
                inputs[parent] = Some(sum.map(|(sum, rows)| sum.saturating_add(rows)));
            }
        }
    }
}

impl Plans {
    pub fn new(mut rows: Batch) -> Self {
        let mut shapes = BTreeMap::<String, Shape>::new();
        for run in rows.queries {
            shapes.entry(run.name.clone()).or_default().runs.push(run);
        }
        let mut positions = FxHashMap::default();
        for operator in rows.operators {
            shapes.entry(operator.query.clone()).or_default().add_step(operator, &mut positions);
        }
        rows.stages.sort_by_key(|stage| stage.started);
        let busy = rows.stages.iter().map(|stage| (stage.started, stage.ended)).collect();
        for attempt in rows.stages {
            let stages = &mut shapes.entry(attempt.query.clone()).or_default().stages;
            let index = stages.iter().rposition(|stage| stage.name == attempt.name).unwrap_or(stages.len());
            if index == stages.len() {
                stages.push(Stage { name: attempt.name.clone(), ..Stage::default() });
            }
            stages[index].add(attempt.ended.saturating_sub(attempt.started), attempt.work);
        }
        for region in rows.regions {
            shapes.entry(region.query.clone()).or_default().regions.push(region);
        }
        for shape in shapes.values_mut() {
            shape.count_rows();
            // Every executor and every chunk has its own copy.
            shape.regions.sort_by(|one, other| (&one.file, one.first).cmp(&(&other.file, other.first)));
            shape.regions.dedup();
        }
        let listings = rows.listings.into_iter().map(|listing| (listing.file, listing.text)).collect();
        Self { shapes, busy, listings }
    }
}

impl Profile {
    pub fn has_plans(&self) -> bool {
        !self.plans.shapes.is_empty()
    }

    pub fn shape(&self, query: &str) -> Option<&Shape> {
        self.plans.shapes.get(query)
    }

    /// The generated source code of a frame's file.
    pub fn listing(&self, file: &str) -> Option<&str> {
        self.plans.listings.get(file).map(String::as_str)
    }
}
