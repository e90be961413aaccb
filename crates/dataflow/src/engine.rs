//! What an engine implements.

use ascribe_model::{Batch, Id, Symbol, SymbolKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
}

/// A fact from the agent's hooks. It comes from the target, so nothing in it is trusted.
pub(crate) struct Message<'a> {
    pub thread: Thread,
    pub time: u64,
    pub json: &'a str,
}

pub struct Sample<'a> {
    pub thread: Thread,
    pub thread_name: &'a str,
    pub time: u64,
    /// Root first.
    pub frames: &'a [Id],
    /// A frame's symbol and line.
    pub place_of: &'a dyn Fn(Id) -> Option<(&'a Symbol, u32)>,
}

pub struct Attribution {
    /// Query, stage, operator, and the expression if there is one.
    pub path: Vec<Symbol>,
    pub task: Option<String>,
}

impl Attribution {
    /// A name in square brackets is a marker.
    pub(crate) fn new(levels: [&str; 3], expression: Option<&str>, task: Option<String>) -> Self {
        let symbol = |name: &str| match name.starts_with('[') && name.ends_with(']') {
            true => Symbol::marker(name),
            false => Symbol::new(SymbolKind::Operator, name, "", ""),
        };
        Self { path: levels.into_iter().chain(expression).map(symbol).collect(), task }
    }
}

/// Whether the profile lacks the rows of an id. The caller then adds them.
pub(crate) type IsNew<'a> = &'a mut dyn FnMut(Id) -> bool;

pub(crate) trait Engine {
    /// Its facts come under this name.
    fn name(&self) -> &'static str;

    fn notice_library(&mut self, _file_name: &str) {}

    /// Python has called a JVM from this port, at this line of the user's.
    fn notice_jvm_call(&mut self, _time: u64, _port: u16, _line: Option<&str>) {}

    /// Adds the rows that follow from the fact.
    fn learn(&mut self, _message: &Message, _out: &mut Batch) -> serde_json::Result<()> {
        Ok(())
    }

    /// It gets every sample of every program, so it must refuse quickly.
    fn attribute(&mut self, sample: &Sample) -> Option<Attribution>;

    /// Adds the plan or the source that its last answer refers to.
    fn describe_last(&self, is_new: IsNew, out: &mut Batch);

    /// Adds the plans of the queries that have not ended.
    fn describe_running(&self, _now: u64, _is_new: IsNew, _out: &mut Batch) {}
}
