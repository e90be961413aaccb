//! The forest that events point into: a node is a frame under a parent, and a frame is a place in a symbol.

use crate::{Id, IdHasher, named_enum};

named_enum! {
    /// What a symbol names.
    SymbolKind {
        Java = "java",
        Python = "python",
        Native = "native",
        /// Code that a JVM generates and that is no method: intrinsics, dispatch stubs, adapters.
        Stub = "stub",
        /// A function of another JIT, named by its perf map.
        Jit = "jit",
        Kernel = "kernel",
        /// The end of a `data` path.
        Variable = "variable",
        /// A level of a dataflow engine: a query, a stage, an operator or an expression.
        Operator = "operator",
        /// What a program has named through the tagging API. Its module is its level.
        Tag = "tag",
        /// A name in square brackets that stands for what could not be attributed.
        Marker = "marker",
        /// A name from a file that does not say what it is.
        Other = "other",
    }
}

named_enum! {
    /// How a frame's code was running.
    Mode {
        Plain = "plain",
        Interpreted = "interpreted",
        Compiled = "compiled",
        Inlined = "inlined",
    }
}

/// A method, function or marker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    pub id: Id,
    pub kind: SymbolKind,
    pub name: String,
    /// The file name of the library or executable, or empty.
    pub module: String,
    /// The source file, or empty. For Java it is relative to a source root: `java/util/HashMap.java`.
    pub file: String,
}

impl Symbol {
    pub fn new(kind: SymbolKind, name: impl Into<String>, module: impl Into<String>, file: impl Into<String>) -> Self {
        let (name, module, file) = (name.into(), module.into(), file.into());
        let id = IdHasher::new("symbol").text(kind.as_str()).text(&name).text(&module).text(&file).finish();
        Self { id, kind, name, module, file }
    }

    pub fn marker(name: impl Into<String>) -> Self {
        Self::new(SymbolKind::Marker, name, "", "")
    }
}

/// A line of a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    pub id: Id,
    pub symbol: Id,
    /// Zero when unknown.
    pub line: u32,
    pub mode: Mode,
}

impl Frame {
    pub fn new(symbol: Id, line: u32, mode: Mode) -> Self {
        let id = IdHasher::new("frame").number(symbol.0).number(line.into()).text(mode.as_str()).finish();
        Self { id, symbol, line, mode }
    }
}

/// A path from a root: its last frame, and the path before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    pub id: Id,
    pub parent: Option<Id>,
    pub frame: Id,
}

impl Node {
    pub fn new(parent: Option<Id>, frame: Id) -> Self {
        let id = IdHasher::new("node").number(parent.unwrap_or_default().0).number(frame.0).finish();
        Self { id, parent, frame }
    }
}
