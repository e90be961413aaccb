//! What the hooks in `agent/java/engines` send, as JSON. It comes from the target, so nothing in it is trusted.

use ascribe_model::{Balance, StageRun, StageWork};
use serde::Deserialize;

use super::redact;

const NANOS_PER_MILLI: i64 = 1_000_000;
const LONGEST_DESCRIPTION: usize = 60;

#[derive(Deserialize)]
#[serde(tag = "fact", rename_all = "lowercase")]
pub(crate) enum Fact {
    /// Marked source code is about to be compiled.
    Source {
        file: String,
        text: String,
        /// Spark hides some text in its UI. Its pattern is for plans, so the source loses all of its literals.
        #[serde(default)]
        redact: bool,
    },
    /// The thread starts a task, or without an `id` a broadcast's build. `stage` is an [`Outline`], which the driver
    /// wrote as JSON.
    Task {
        id: Option<i64>,
        name: Option<String>,
        stage: String,
    },
    Done,
    /// The thread starts to compute an RDD's partition, and does so until `Leave`.
    Enter {
        rdd: i64,
    },
    Leave,
    /// The RDD being computed has asked for this source's class.
    Uses {
        file: String,
    },
    /// The RDD being computed has got a Python worker.
    Worker {
        pid: u32,
    },
    /// The thread works for another thread's task.
    Helper {
        task: i64,
    },
    Stage(EndedStage),
    Query(DescribedQuery),
    /// Without the hooks that are `essential`, there are no operators.
    Unhooked {
        version: String,
        hooks: String,
        essential: bool,
    },
    Failed {
        hook: String,
        error: String,
        essential: bool,
    },
}

#[derive(Deserialize)]
pub(crate) struct QueryName {
    /// `query` for an SQL execution, `job` for other work.
    kind: String,
    id: i64,
    #[serde(default)]
    site: String,
    #[serde(default)]
    description: String,
}

#[derive(Deserialize)]
pub(crate) struct DescribedQuery {
    pub query: QueryName,
    pub started: i64,
    /// Nothing while it runs.
    pub ended: Option<i64>,
    /// As [`Lines::resolve`](super::lines::Lines::resolve) takes it, like the others below.
    #[serde(default)]
    pub line: String,
    pub operators: Vec<PlanNode>,
}

#[derive(Deserialize)]
pub(crate) struct Expression {
    pub function: String,
    /// Empty unless the user has named it.
    pub column: String,
    #[serde(default)]
    pub line: String,
    /// The Python function or the class whose frames show it.
    #[serde(default)]
    pub frame: String,
}

/// The operators that run in one stage.
#[derive(Deserialize)]
pub(crate) struct Outline {
    pub query: QueryName,
    /// Nothing on the driver.
    pub stage: Option<i64>,
    /// In preorder.
    #[serde(default)]
    pub nodes: Vec<OutlineNode>,
    #[serde(default)]
    pub fusions: Vec<Fusion>,
}

#[derive(Deserialize)]
pub(crate) struct OutlineNode {
    pub id: i64,
    pub name: String,
    pub class: String,
    pub parent: Option<usize>,
    #[serde(default)]
    pub rdds: Vec<i64>,
    pub fused: Option<i64>,
    /// Its parent builds a hash table of its rows.
    #[serde(default)]
    pub built: bool,
    /// Its expressions that run outside generated code.
    #[serde(default)]
    pub parts: Vec<Expression>,
    /// The functions that only one column uses.
    #[serde(default)]
    pub columns: Vec<Expression>,
}

/// A generated class, and the node that each number in its marks stands for, or -1.
#[derive(Deserialize)]
pub(crate) struct Fusion {
    pub file: String,
    pub nodes: Vec<i64>,
}

#[derive(Deserialize)]
pub(crate) struct PlanNode {
    pub id: i64,
    pub name: String,
    pub parent: Option<i64>,
    #[serde(default)]
    pub detail: String,
    pub rows: Option<i64>,
    pub limit: Option<i64>,
    pub fused: Option<i64>,
    #[serde(default)]
    pub fell_back: bool,
    #[serde(default)]
    pub line: String,
    #[serde(default)]
    pub expressions: Vec<Expression>,
}

/// Times are in milliseconds.
#[derive(Deserialize)]
pub(crate) struct EndedStage {
    query: QueryName,
    stage: i64,
    started: i64,
    ended: i64,
    tasks: i64,
    median_task: i64,
    longest_task: i64,
    straggler: String,
    spilled: i64,
    shuffle_read: i64,
    shuffle_written: i64,
    fetch_wait: i64,
    gc: i64,
    balance: Option<Balance>,
}

pub(crate) fn nanos(millis: i64) -> i64 {
    millis.saturating_mul(NANOS_PER_MILLI)
}

pub(crate) fn stage_name(stage: i64) -> String {
    format!("stage {stage}")
}

pub(crate) fn operator_name(name: &str, id: i64, redacts: bool) -> String {
    format!("{} #{id}", if redacts { redact::name(name) } else { name }.trim())
}

pub(crate) fn expression_name(function: &str, column: &str) -> String {
    if column.is_empty() { function.into() } else { format!("{function} AS {column}") }
}

impl QueryName {
    /// The action, and its line if Spark knows that. The file's folder is left out, so that names match across checkouts.
    fn call(&self) -> Option<(&str, Option<&str>)> {
        let (action, place) = self.site.split_once(" at ").filter(|(action, _)| !action.contains(' '))?;
        let file = place.rsplit('/').next().unwrap_or(place);
        // Py4J calls by reflection, which says nothing of the caller.
        let is_unknown = file.ends_with(":0") || file.contains("MethodAccessor") || file.contains("MethodHandle");
        Some((action, Some(file).filter(|_| !is_unknown)))
    }

    fn short_description(&self) -> Option<String> {
        // Spark Connect quotes the start of its request, which is the session's id.
        if self.description.is_empty() || self.description == self.site || self.description.starts_with("Spark Connect")
        {
            return None;
        }
        let words = self.description.split_whitespace().collect::<Vec<_>>().join(" ");
        // A stream's has its name, two ids that differ between runs, and the batch.
        if let (Some((name, _)), Some((_, batch))) = (words.split_once("id = "), words.rsplit_once(" batch = ")) {
            return Some(format!("{name}batch {batch}"));
        }
        let start: String = words.chars().take(LONGEST_DESCRIPTION).collect();
        Some(format!("{start}{}", if start.len() < words.len() { "…" } else { "" }))
    }

    /// Such as `query 3: collect at job.py:12 (nightly)`. Every executor's recorder gives it the same name.
    pub fn to_text(&self, redacts: bool) -> String {
        self.title(None, None, redacts)
    }

    /// The same, with `line` and `summary` where Spark has said nothing.
    pub fn title(&self, line: Option<&str>, summary: Option<String>, redacts: bool) -> String {
        let mut text = format!("{} {}", self.kind, self.id);
        match (self.call(), line) {
            (Some((action, Some(line))), _) | (Some((action, None)), Some(line)) => {
                text += &format!(": {action} at {line}")
            }
            (Some((action, None)), None) => text += &format!(": {action}"),
            (None, Some(line)) => text += &format!(": made at {line}"),
            (None, None) => {}
        }
        let description = self.short_description().or(summary.filter(|_| self.call().is_none()));
        if let Some(description) = description.filter(|_| !redacts) {
            text += &format!(" ({description})");
        }
        text
    }
}

impl EndedStage {
    pub fn into_row(self, redacts: bool) -> StageRun {
        StageRun {
            query: self.query.to_text(redacts),
            name: stage_name(self.stage),
            started: nanos(self.started),
            ended: nanos(self.ended),
            work: StageWork {
                tasks: self.tasks,
                median_task: nanos(self.median_task),
                longest_task: nanos(self.longest_task),
                straggler: self.straggler,
                spilled: self.spilled,
                shuffle_read: self.shuffle_read,
                shuffle_written: self.shuffle_written,
                fetch_wait: nanos(self.fetch_wait),
                gc: nanos(self.gc),
                balance: self.balance.map(|it| Balance { second_task: nanos(it.second_task), ..it }),
            },
        }
    }
}
