//! Flink. A task runs a chain of operators on one thread, and each hands its records to the next by a plain call. So a
//! stack shows how far along the chain it is, and a hook says what the chain is made of.

mod chain;
mod hint;
mod walk;

use std::collections::VecDeque;
use std::rc::Rc;

use ascribe_model::{Batch, Diagnostic, Id, IdHasher, marker};
use chain::{Chain, DescribedTask};
use hint::Hint;
use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::engine::{Attribution, Engine, IsNew, Message, Sample};

/// Nanoseconds. A wait's sample may be asked about seconds after it was taken.
const REMEMBERED: u64 = 10_000_000_000;
/// Past this many, the tasks that no sample has met for a while are forgotten.
const MOST_TASKS: usize = 4096;
/// How the names of the threads start that work for a task's first operator. The task's own name follows.
const HELPERS: [&str; 2] = ["Legacy Source Thread - ", "Source Data Fetcher for "];

#[derive(Deserialize)]
#[serde(tag = "fact", rename_all = "lowercase")]
enum Fact {
    Task(DescribedTask),
    /// The task begins or stops waiting for room in its output.
    Pressure {
        thread: String,
        is_on: bool,
    },
    Failed {
        error: String,
    },
}

struct Task {
    chain: Rc<Chain>,
    /// When back pressure has begun or ended.
    pressure: VecDeque<(u64, bool)>,
    used_at: u64,
}

#[derive(Default)]
pub(crate) struct Flink {
    redacts: bool,
    /// By process and the name of its thread.
    tasks: FxHashMap<(u32, String), Task>,
    /// By frame.
    hints: FxHashMap<Id, Hint>,
    last: Option<Rc<Chain>>,
}

impl Task {
    fn is_held_back(&self, time: u64) -> bool {
        let after = self.pressure.partition_point(|&(since, _)| since <= time);
        after.checked_sub(1).is_some_and(|index| self.pressure[index].1)
    }
}

impl Flink {
    pub fn new(redacts: bool) -> Self {
        Self { redacts, ..Self::default() }
    }

    fn add_task(&mut self, key: (u32, String), chain: Chain, time: u64) {
        if self.tasks.len() >= MOST_TASKS {
            self.tasks.retain(|_, task| task.used_at + REMEMBERED > time);
        }
        self.tasks.insert(key, Task { chain: Rc::new(chain), pressure: VecDeque::new(), used_at: time });
    }
}

impl Engine for Flink {
    fn name(&self) -> &'static str {
        "flink"
    }

    fn learn(&mut self, &Message { thread: sender, time, json }: &Message, out: &mut Batch) -> serde_json::Result<()> {
        match serde_json::from_str(json)? {
            Fact::Task(task) => self.add_task((sender.pid, task.thread.clone()), Chain::new(task, self.redacts), time),
            Fact::Pressure { thread, is_on } => {
                if let Some(Task { pressure, .. }) = self.tasks.get_mut(&(sender.pid, thread)) {
                    pressure.insert(pressure.partition_point(|&(since, _)| since <= time), (time, is_on));
                    while pressure.get(1).is_some_and(|&(since, _)| since + REMEMBERED < time) {
                        pressure.pop_front();
                    }
                }
            }
            Fact::Failed { error } => {
                let message = format!(
                    "Flink's hook failed with {error}, so jobs lack their names, and chains that branch their operators. Use Flink 1.20 or 2, or a newer ascribe"
                );
                out.diagnostics.push(Diagnostic::warning("flink-hook-failed", message));
            }
        }
        Ok(())
    }

    fn attribute(&mut self, &Sample { thread, thread_name, time, frames, place_of }: &Sample) -> Option<Attribution> {
        // Such as `Map -> Sink (1/2)#0`.
        if !thread_name.trim_end_matches(|it: char| it.is_ascii_digit()).ends_with(")#") {
            return None;
        }
        let hint = |frame| place_of(frame).map_or(Hint::None, |(symbol, _)| Hint::of(symbol));
        let hints: Vec<_> = frames.iter().map(|&id| self.hints.entry(id).or_insert_with(|| hint(id)).clone()).collect();
        let own_name = HELPERS.iter().find_map(|start| thread_name.strip_prefix(start));
        let key = (thread.pid, own_name.unwrap_or(thread_name).to_owned());
        if !self.tasks.contains_key(&key) && hints.iter().any(|hint| matches!(hint, Hint::Input)) {
            self.add_task(key.clone(), Chain::of_thread_name(&key.1, self.redacts)?, time);
        }
        let task = self.tasks.get_mut(&key)?;
        task.used_at = time;
        let (mut operator, part) = walk::walk(&task.chain, &hints, own_name.is_some());
        let is_waiting = operator.is_none() && hints.iter().any(|hint| matches!(hint, Hint::Waiting));
        if is_waiting {
            operator = Some(if task.is_held_back(time) { marker::BACK_PRESSURE } else { marker::NO_INPUT }.into());
        }
        let chain = self.last.insert(task.chain.clone());
        let levels = [&*chain.job, &chain.name, operator.as_deref().unwrap_or(marker::NO_OPERATOR)];
        Some(Attribution::new(levels, part.as_deref(), Some(chain.subtask.clone())))
    }

    fn describe_last(&self, is_new: IsNew, out: &mut Batch) {
        if let Some(chain) = &self.last
            && is_new(IdHasher::new("chain").text(&chain.job).text(&chain.name).finish())
        {
            out.operators.extend(chain.rows());
        }
    }
}
