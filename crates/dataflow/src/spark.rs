//! All that the hooks have said, and the answer for one sample.

use std::rc::Rc;

use ascribe_model::{Batch, Diagnostic, Id, IdHasher, Listing, QueryRun, Symbol, SymbolKind, marker};
use rustc_hash::FxHashMap;

use crate::fact::{Fact, nanos};
use crate::hint::Hint;
use crate::redact;
use crate::source::Source;
use crate::stage::Stage;
use crate::threads::{Task, Thread, Threads};
use crate::walk::{Place, Walk};

/// The folder of generated classes' source files, as their frames give it.
const PACKAGE: &str = "org/apache/spark/sql/catalyst/expressions";
/// Each task repeats its stage, so one that was dropped is only parsed again.
const CACHED_STAGES: usize = 256;

pub struct Attribution {
    /// Query, stage, operator, and the expression if there is one.
    pub path: Vec<Symbol>,
    pub task: Option<String>,
    stage: Rc<Stage>,
    files: Vec<Rc<str>>,
}

#[derive(Default)]
pub struct Spark {
    redacts: bool,
    sources: FxHashMap<Rc<str>, Source>,
    stages: FxHashMap<String, Rc<Stage>>,
    threads: Threads,
    /// By frame.
    hints: FxHashMap<Id, Hint>,
}

fn consequence(is_essential: bool) -> &'static str {
    match is_essential {
        true => "cost is shown by stage, without operators",
        false => "some cost may lack its operator, or some plans and stages their figures",
    }
}

impl Spark {
    /// With `redacts`, nothing that is written holds a literal of a query.
    pub fn new(redacts: bool) -> Self {
        Self { redacts, ..Self::default() }
    }

    /// Takes a fact that a thread sent, and adds the rows that follow from it. Each thread's facts come in order.
    pub fn learn(&mut self, thread: Thread, time: u64, json: &str, out: &mut Batch) {
        if serde_json::from_str(json).and_then(|fact| self.take(thread, time, fact, out)).is_err() {
            let message = "messages from Spark's hooks could not be read, so some cost lacks its operator";
            out.diagnostics.push(Diagnostic::warning("spark-facts", message));
        }
    }

    fn take(&mut self, thread: Thread, time: u64, fact: Fact, out: &mut Batch) -> serde_json::Result<()> {
        match fact {
            Fact::Source { file, text } => _ = self.sources.insert(file.into(), Source::parse(&text)),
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
            Fact::Query { query, started, ended, operators } => {
                let name = query.to_text(self.redacts);
                let rows = (0..).zip(operators).map(|(position, node)| node.into_row(&name, position, self.redacts));
                out.operators.extend(rows);
                out.queries.push(QueryRun {
                    name,
                    driver: thread.pid.into(),
                    started: nanos(started),
                    ended: nanos(ended),
                });
            }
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

    /// Whether no thread is known to work for Spark.
    pub fn is_idle(&self) -> bool {
        self.threads.is_empty()
    }

    /// `frames` are a stack, root first, and `place` gives each one's symbol and line.
    pub fn attribute<'s>(
        &mut self,
        thread: Thread,
        time: u64,
        frames: &[Id],
        place: impl Fn(Id) -> Option<(&'s Symbol, u32)>,
    ) -> Option<Attribution> {
        let (task, part) = self.threads.at(thread, time)?;
        let hint = |frame| place(frame).map_or(Hint::None, |(symbol, line)| Hint::of(symbol, line));
        let hints: Vec<_> = frames.iter().map(|&id| self.hints.entry(id).or_insert_with(|| hint(id)).clone()).collect();
        let is_cut = place(*frames.first()?).is_some_and(|(root, _)| root.name == marker::TRUNCATED);
        let Walk { place, expression, files, .. } = Walk::new(task, time, &self.sources).run(part, &hints, is_cut)?;

        let (stage, named) = (&task.stage, |name: &str| Symbol::new(SymbolKind::Operator, name, "", ""));
        let operator = match place {
            Place::Node(node) => named(&stage.nodes[node].name),
            Place::Marker(name) => Symbol::marker(name),
        };
        let path = [named(&stage.query), named(&stage.name), operator].into_iter();
        let path = path.chain(expression.map(|name| named(&name))).collect();
        Some(Attribution { path, task: task.name.clone(), stage: stage.clone(), files })
    }

    /// Adds the source code that a sample ran, and its lines' operators. `is_new` says whether `out`'s profile lacks
    /// the rows of an id.
    pub fn add_listings(&self, attribution: &Attribution, mut is_new: impl FnMut(Id) -> bool, out: &mut Batch) {
        let Attribution { stage, files, .. } = attribution;
        for file in files {
            if !is_new(IdHasher::new("regions").text(file).text(&stage.query).text(&stage.name).finish()) {
                continue;
            }
            let (source, path) = (&self.sources[file], format!("{PACKAGE}/{file}"));
            out.regions.append(&mut stage.regions(file, &path, source));
            if is_new(IdHasher::new("listing").text(file).finish()) {
                let text = if self.redacts { redact::source(&source.text) } else { source.text.clone() };
                out.listings.push(Listing { file: path, text });
            }
        }
    }
}
