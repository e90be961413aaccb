//! What a dataflow engine says about its queries.
//!
//! An event's operator path is a query, a stage, an operator and perhaps an expression. These rows join it by those
//! names, so they may come from another recorder than the events do. Times and durations are nanoseconds.

use serde::Serialize;

/// One execution of a query, written when it ends.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueryRun {
    pub name: String,
    /// The pid of the process that ran it.
    pub driver: i64,
    pub started: i64,
    pub ended: i64,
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
}

/// A node of a query's final plan.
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
