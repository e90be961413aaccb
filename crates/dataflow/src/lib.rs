//! Maps samples in a dataflow engine to query, stage, operator and expression: Tailored Profiling (Beischl et al., 2021)
//! on unmodified engines. Each is a folder that implements `Engine`, and a line in [`Engines::new`].

mod duckdb;
mod engine;
mod flink;
mod python_lines;
mod spark;

use std::collections::BTreeMap;

use ascribe_model::{Batch, Diagnostic, Id, Symbol};
pub use engine::{Attribution, Sample, Thread};
use engine::{Engine, Message};
use serde_json::value::RawValue;
pub use spark::{Redactor, jar};

pub struct Engines {
    all: Vec<Box<dyn Engine>>,
    /// The one that has last answered.
    last: usize,
}

impl Engines {
    /// With `redacts`, nothing that is written holds a literal of a query.
    pub fn new(redacts: bool) -> Self {
        let all: Vec<Box<dyn Engine>> = vec![
            Box::new(spark::Spark::new(redacts)),
            Box::new(flink::Flink::new(redacts)),
            Box::<duckdb::DuckDb>::default(),
        ];
        Self { all, last: 0 }
    }

    pub fn notice_library(&mut self, file_name: &str) {
        for engine in &mut self.all {
            engine.notice_library(file_name);
        }
    }

    /// `caller` is a Python stack, youngest frame first.
    pub fn notice_jvm_call<'s>(&mut self, time: u64, port: u16, caller: impl Iterator<Item = (&'s Symbol, u32)>) {
        let line = python_lines::users_line(caller);
        for engine in &mut self.all {
            engine.notice_jvm_call(time, port, line.as_deref());
        }
    }

    /// Takes a fact that a thread has sent under its engine's name. Each thread's facts come in order.
    pub fn learn(&mut self, thread: Thread, time: u64, json: &str, out: &mut Batch) {
        let mut take = |facts: BTreeMap<&str, &RawValue>| {
            for engine in &mut self.all {
                if let Some(fact) = facts.get(engine.name()) {
                    engine.learn(&Message { thread, time, json: fact.get() }, out)?;
                }
            }
            Ok(())
        };
        if serde_json::from_str(json).and_then(&mut take).is_err() {
            let message = "messages from an engine's hooks could not be read, so some cost lacks its operator";
            out.diagnostics.push(Diagnostic::warning("engine-facts", message));
        }
    }

    pub fn attribute(&mut self, sample: &Sample) -> Option<Attribution> {
        let mut answers = self.all.iter_mut().enumerate();
        let found;
        (self.last, found) = answers.find_map(|(index, engine)| Some((index, engine.attribute(sample)?)))?;
        Some(found)
    }

    /// Adds what a reader of the last answer needs. `is_new` says whether `out`'s profile lacks the rows of an id.
    pub fn describe_last(&self, mut is_new: impl FnMut(Id) -> bool, out: &mut Batch) {
        self.all[self.last].describe_last(&mut is_new, out);
    }

    pub fn describe_running(&self, now: u64, mut is_new: impl FnMut(Id) -> bool, out: &mut Batch) {
        for engine in &self.all {
            engine.describe_running(now, &mut is_new, out);
        }
    }
}
