//! What a dataflow engine says about its queries.
//!
//! An event's operator path is a query, a stage, an operator and perhaps an expression. These rows join it by those
//! names, so they may come from another recorder than the events do. Times and durations are nanoseconds.
//!
//! Only a query's driver knows the user's lines and the final plan. So it gives titles, which readers show in place of
//! the names. An empty title leaves the name as it is.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// One execution of a query.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueryRun {
    pub name: String,
    /// The pid of the process that ran it.
    pub driver: i64,
    pub started: i64,
    pub ended: i64,
    pub title: String,
    /// It has not ended yet. A row of its end takes the place of this one.
    pub is_running: bool,
}

/// One attempt at a stage, as the engine measured it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StageRun {
    pub query: String,
    pub name: String,
    pub started: i64,
    pub ended: i64,
    pub work: StageWork,
}

/// What the tasks of a stage did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct StageWork {
    pub tasks: i64,
    pub median_task: i64,
    pub longest_task: i64,
    /// The name of the longest task.
    pub straggler: String,
    /// Bytes written to disk for lack of memory.
    pub spilled: i64,
    pub shuffle_read: i64,
    pub shuffle_written: i64,
    pub fetch_wait: i64,
    pub gc: i64,
    pub balance: Option<Balance>,
}

/// How the longest task of a stage compares with the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Balance {
    /// The duration of the next longest.
    pub second_task: i64,
    /// What the tasks have read.
    pub median_rows: i64,
    pub longest_rows: i64,
    pub median_bytes: i64,
    pub longest_bytes: i64,
}

/// A node of a query's plan.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Operator {
    pub query: String,
    /// Unique in its query.
    pub name: String,
    /// Its place in preorder.
    pub position: i64,
    /// The position of the operator that consumes its rows.
    pub parent: Option<i64>,
    pub detail: String,
    /// How many it put out.
    pub rows: Option<i64>,
    /// Operators with one number were compiled into one class.
    pub fused: Option<i64>,
    /// It could have been fused, and runs on its own.
    pub fell_back: bool,
    pub title: String,
    /// The user's line of each expression or column, such as `job.py:12`.
    pub lines: BTreeMap<String, String>,
    /// Nothing in the final plan. A running query's plans count up, and the last one holds.
    pub revision: Option<i64>,
}

/// Source code that an engine generated.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listing {
    /// As in [`crate::Symbol::file`]. It is named after its content.
    pub file: String,
    pub text: String,
}

/// Lines of a listing that one operator generated. Several queries can share a listing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Region {
    pub query: String,
    pub file: String,
    pub first: i64,
    pub last: i64,
    pub operator: String,
    /// Empty outside expressions.
    pub expression: String,
}
