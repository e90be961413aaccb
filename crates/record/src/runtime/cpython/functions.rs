//! Which of an interpreter's own functions say something to the author of a Python program.

use std::ops::Range;

use ascribe_native::SymbolTable;

/// How the functions start that only pass a call on. Their time is the calling line's.
const DISPATCH: [&str; 20] = [
    "_PyEval_Eval",
    "PyEval_Eval",
    "_PyEval_Vector",
    "_PyEvalFrame",
    "_PyEval_MakeFrame",
    "_PyFunction_Vectorcall",
    "PyObject_Vectorcall",
    "_PyObject_Vectorcall",
    "PyObject_Call",
    "_PyObject_Call",
    "_PyObject_MakeTpCall",
    "_PyObject_FastCall",
    "PyVectorcall_",
    "_PyVectorcall_",
    "cfunction_",
    "method_vectorcall",
    "call_function",
    "do_call_core",
    "function_code_fastcall",
    "_TAIL_CALL_",
];
/// How those start that count references, allocate objects, and apply operators to them.
const OPERATIONS: [&str; 16] = [
    "Py",
    "_Py",
    "binary_",
    "compactlong",
    "float_",
    "frame_",
    "gen_",
    "insertdict",
    "long_",
    "lookdict",
    "object_",
    "pymalloc_",
    "rangeiter_",
    "slot_",
    "type_",
    "unicodekeys_",
];
const COLLECTION: [&str; 5] = ["gc_collect", "_PyGC_Collect", "PyGC_Collect", "collect_with_callback", "_Py_RunGC"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Dispatch,
    /// What it calls in the interpreter is part of it.
    Operation,
    GarbageCollection,
    /// Such as a built-in function.
    Other,
}

/// By the file's own addresses, in their order.
pub struct Functions(Vec<(Range<u64>, Purpose)>);

fn purpose_of(name: &[u8]) -> Purpose {
    let starts_with = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start.as_bytes()));
    let stem = name.split(|&byte| byte == b'.').next().unwrap_or(name);
    if starts_with(&DISPATCH) {
        Purpose::Dispatch
    } else if starts_with(&COLLECTION) {
        Purpose::GarbageCollection
    } else if starts_with(&OPERATIONS) || stem.ends_with(b"dealloc") {
        Purpose::Operation
    } else {
        Purpose::Other
    }
}

impl Functions {
    pub fn new(symbols: &SymbolTable) -> Self {
        Self(symbols.functions_with(purpose_of))
    }

    /// None for a function without a name.
    pub fn purpose_at(&self, address: u64) -> Option<Purpose> {
        let after = self.0.partition_point(|(function, _)| function.start <= address);
        self.0[..after].last().filter(|(function, _)| function.contains(&address)).map(|&(_, purpose)| purpose)
    }
}
