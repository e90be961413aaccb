//! A request to read an arena of `-e calls`. A tree can have millions of nodes, so the write thread reads it itself.

use std::sync::Arc;

use ascribe_calls::{Arena, Filter};
use ascribe_model::{Id, Track};
use ascribe_native::ModuleId;
use rustc_hash::FxHashMap;

/// By a function's number: its module and its address there, if it has one.
pub type Functions = FxHashMap<u32, Option<(ModuleId, u64)>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The calls so far are not part of the recording.
    Skip,
    Interim,
    Last,
}

pub struct Reading {
    pub arena: Arc<Arena>,
    pub purpose: Purpose,
    pub since: u64,
    pub until: u64,
    /// By the threads' numbers in the arena. The first stands for the whole process.
    pub tracks: Vec<Track>,
    /// Those found since the last reading.
    pub functions: Functions,
    pub filter: Filter,
    pub metric: Id,
}
