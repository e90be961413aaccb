//! What the hooks in `agent/java/spark` send, as JSON. It comes from the target, so nothing in it is trusted.

use ascribe_model::{Operator, StageRun, StageWork};
use serde::Deserialize;

use crate::redact;

const NANOS_PER_MILLI: i64 = 1_000_000;
const LONGEST_DESCRIPTION: usize = 60;

#[derive(Deserialize)]
#[serde(tag = "fact", rename_all = "lowercase")]
pub(crate) enum Fact {
    /// Marked source code is about to be compiled.
    Source {
        file: String,
        text: String,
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
    Query {
        query: QueryName,
        started: i64,
        ended: i64,
        operators: Vec<PlanNode>,
    },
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
}

/// A generated class, and the node that each number in its marks stands for, or -1.
#[derive(Deserialize)]
pub(crate) struct Fusion {
    pub file: String,
    pub nodes: Vec<i64>,
}

#[derive(Deserialize)]
pub(crate) struct PlanNode {
    id: i64,
    name: String,
    parent: Option<i64>,
    #[serde(default)]
    detail: String,
    rows: Option<i64>,
    fused: Option<i64>,
    #[serde(default)]
    fell_back: bool,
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

/// An operator's description without its name, and without the ids that follow its columns' names, as in `price#12L`.
fn tidied(detail: &str, name: &str) -> String {
    let mut pieces = detail.strip_prefix(name).unwrap_or(detail).trim().split('#');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| match piece.trim_start_matches(|c: char| c.is_ascii_digit()) {
        rest if rest.len() == piece.len() => text + "#" + rest,
        rest => text + rest.strip_prefix('L').unwrap_or(rest),
    })
}

impl QueryName {
    /// Such as `query 3: collect at job.py:12`. The file's folder is left out, so that names match across checkouts.
    pub fn to_text(&self, redacts: bool) -> String {
        let mut text = format!("{} {}", self.kind, self.id);
        if let Some((action, place)) = self.site.split_once(" at ") {
            let file = place.rsplit('/').next().unwrap_or(place);
            // Py4J calls by reflection, which says nothing of the caller.
            let is_unknown = file.ends_with(":0") || file.contains("MethodAccessor") || file.contains("MethodHandle");
            text += &if is_unknown { format!(": {action}") } else { format!(": {action} at {file}") };
        }
        if !redacts && !self.description.is_empty() && self.description != self.site {
            let words = self.description.split_whitespace().collect::<Vec<_>>().join(" ");
            let start: String = words.chars().take(LONGEST_DESCRIPTION).collect();
            text += &format!(" ({start}{})", if start.len() < words.len() { "…" } else { "" });
        }
        text
    }
}

impl PlanNode {
    pub fn into_row(self, query: &str, position: i64, redacts: bool) -> Operator {
        Operator {
            query: query.into(),
            name: operator_name(&self.name, self.id, redacts),
            position,
            parent: self.parent,
            detail: if redacts { String::new() } else { tidied(&self.detail, &self.name) },
            rows: self.rows,
            fused: self.fused,
            fell_back: self.fell_back,
        }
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
            },
        }
    }
}
