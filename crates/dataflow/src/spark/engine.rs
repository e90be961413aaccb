//! All that the hooks have said, and the answer for one sample.

use std::rc::Rc;

use ascribe_model::{Batch, Diagnostic, Id, IdHasher, Listing, marker};
use rustc_hash::FxHashMap;

use super::fact::{DescribedQuery, Fact};
use super::hint::Hint;
use super::lines::Lines;
use super::source::Source;
use super::stage::Stage;
use super::threads::{Part, Task, Threads};
use super::walk::{Place, Walk};
use super::{plan, redact, worker};
use crate::engine::{Attribution, Engine, IsNew, Message, Sample, Thread};

/// The folder of generated classes' source files, as their frames give it.
const PACKAGE: &str = "org/apache/spark/sql/catalyst/expressions";
/// Each task repeats its stage, so one that was dropped is only parsed again.
const CACHED_STAGES: usize = 256;
/// Nanoseconds. A shorter query gets only its final plan.
const LONG_RUNNING: u64 = 500_000_000;

struct Running {
    since: u64,
    revision: i64,
    query: DescribedQuery,
}

#[derive(Default)]
pub struct Spark {
    redacts: bool,
    sources: FxHashMap<Rc<str>, Source>,
    stages: FxHashMap<String, Rc<Stage>>,
    threads: Threads,
    lines: Lines,
    /// By driver and name.
    running: FxHashMap<(u32, String), Running>,
    /// By frame.
    hints: FxHashMap<Id, Hint>,
    /// The last answer's stage, and the sources that its stack has passed through.
    last: Option<(Rc<Stage>, Vec<Rc<str>>)>,
}

fn consequence(is_essential: bool) -> &'static str {
    match is_essential {
        true => "cost is shown by stage, without operators",
        false => "some cost may lack its operator, or some plans and stages their figures",
    }
}

impl Spark {
    pub fn new(redacts: bool) -> Self {
        Self { redacts, ..Self::default() }
    }

    fn note_query(&mut self, driver: u32, time: u64, query: DescribedQuery, out: &mut Batch) {
        let key = (driver, query.query.to_text(self.redacts));
        let (since, revision) = self.running.remove(&key).map_or((time, 0), |it| (it.since, it.revision + 1));
        if query.ended.is_some() {
            out.take_plans(&mut plan::rows(&query, driver, revision, &self.lines, self.redacts));
        } else {
            self.running.insert(key, Running { since, revision, query });
        }
    }

    fn take(&mut self, thread: Thread, time: u64, fact: Fact, out: &mut Batch) -> serde_json::Result<()> {
        match fact {
            Fact::Source { file, text, redact } => {
                let mut source = Source::parse(&text);
                if redact || self.redacts {
                    source.text = redact::source(&source.text);
                }
                self.sources.insert(file.into(), source);
            }
            Fact::Task { id, name, stage } => {
                let stage = self.stage(stage)?;
                self.threads.begin(thread, time, id, Task::new(name, stage));
            }
            Fact::Done => self.threads.end(thread, time),
            Fact::Enter { rdd } => _ = self.threads.compute(thread, time, Some(rdd)),
            Fact::Leave => _ = self.threads.compute(thread, time, None),
            Fact::Uses { file } => _ = self.note_use(thread, file.into()),
            Fact::Worker { pid } => _ = self.threads.add_worker(thread, time, pid),
            Fact::Helper { task } => _ = self.threads.add_helper(thread, time, task),
            Fact::Stage(stage) => out.stages.push(stage.into_row(self.redacts)),
            Fact::Query(query) => self.note_query(thread.pid, time, query, out),
            Fact::Unhooked { version, hooks, essential } => {
                let message = format!(
                    "these hooks did not apply to Spark {version}: {hooks}; {}. Use Spark 3.5 or 4, or a newer ascribe",
                    consequence(essential)
                );
                out.diagnostics.push(Diagnostic::warning("spark-unhooked", message));
            }
            Fact::Failed { hook, error, essential } => {
                let message = format!("Spark's hook {hook} failed with {error}; {}", consequence(essential));
                out.diagnostics.push(Diagnostic::warning("spark-hook-failed", message));
            }
        }
        Ok(())
    }

    fn stage(&mut self, json: String) -> serde_json::Result<Rc<Stage>> {
        if let Some(stage) = self.stages.get(&json) {
            return Ok(stage.clone());
        }
        if self.stages.len() == CACHED_STAGES {
            self.stages.clear();
        }
        let stage = Rc::new(Stage::new(serde_json::from_str(&json)?, self.redacts));
        Ok(self.stages.entry(json).or_insert(stage).clone())
    }

    /// A projection or filter that is not fused leaves no frame but those of its generated class. It is lazy, so all
    /// that is compiled inside its RDD is its own.
    fn note_use(&self, thread: Thread, file: Rc<str>) -> Option<()> {
        let (task, node) = self.threads.current(thread)?;
        let (user, mut users) = (&task.stage.nodes[node?], task.stage.users.borrow_mut());
        let usage = (file, node?);
        let is_new = !user.is_fused && matches!(&*user.class, "ProjectExec" | "FilterExec") && !users.contains(&usage);
        is_new.then(|| users.push(usage))
    }
}

impl Engine for Spark {
    fn name(&self) -> &'static str {
        "spark"
    }

    fn notice_jvm_call(&mut self, time: u64, port: u16, line: Option<&str>) {
        self.lines.note_call(time, port, line);
    }

    fn learn(&mut self, message: &Message, out: &mut Batch) -> serde_json::Result<()> {
        self.take(message.thread, message.time, serde_json::from_str(message.json)?, out)
    }

    fn attribute(&mut self, &Sample { thread, time, frames, place_of, .. }: &Sample) -> Option<Attribution> {
        let (task, part) = self.threads.at(thread, time)?;
        let hint = |frame| place_of(frame).map_or(Hint::None, |(symbol, line)| Hint::of(symbol, line));
        let hints: Vec<_> = frames.iter().map(|&id| self.hints.entry(id).or_insert_with(|| hint(id)).clone()).collect();
        let is_cut = place_of(*frames.first()?).is_some_and(|(root, _)| root.name == marker::TRUNCATED);
        let walk = Walk::new(task, time, &self.sources).run(part, &hints, is_cut)?;
        let expression = match (part, walk.node()) {
            (Part::Worker(_), Some(node)) if !is_cut => {
                worker::expression(frames.iter().filter_map(|&it| place_of(it)), node)
            }
            _ => walk.expression(),
        };
        let stage = &task.stage;
        let operator = match walk.place {
            Place::Node(node) => &stage.nodes[node].name,
            Place::Marker(name) => name,
        };
        self.last = Some((stage.clone(), walk.files));
        Some(Attribution::new([&stage.query, &stage.name, operator], expression.as_deref(), task.name.clone()))
    }

    fn describe_last(&self, is_new: IsNew, out: &mut Batch) {
        let Some((stage, files)) = &self.last else { return };
        for file in files {
            if !is_new(IdHasher::new("regions").text(file).text(&stage.query).text(&stage.name).finish()) {
                continue;
            }
            let (source, path) = (&self.sources[file], format!("{PACKAGE}/{file}"));
            out.regions.append(&mut stage.regions(file, &path, source));
            if is_new(IdHasher::new("listing").text(file).finish()) {
                out.listings.push(Listing { file: path, text: source.text.clone() });
            }
        }
    }

    fn describe_running(&self, now: u64, is_new: IsNew, out: &mut Batch) {
        for ((driver, name), Running { since, revision, query }) in &self.running {
            let id = || IdHasher::new("running").number((*driver).into()).text(name).number(*revision).finish();
            if now > since + LONG_RUNNING && is_new(id()) {
                out.take_plans(&mut plan::rows(query, *driver, *revision, &self.lines, self.redacts));
            }
        }
    }
}
