//! What the file of an interpreter says of it.

use std::ops::Range;
use std::sync::Arc;

use ascribe_native::arch::{after_first_store, jumps_out_of};
use ascribe_native::{Files, Memory, Module, ModuleId, SymbolTable};
use ascribe_wire::chain::Spec;
use rustc_hash::FxHashMap;

use super::functions::{Functions, Purpose};
use super::layout::{Layout, NEWEST, OLDEST};

/// Compilers move a function's rare paths into a piece of their own, which has no symbol in a stripped file. This many
/// jumps into one function are no tail calls.
const JUMPS_TO_A_PIECE: usize = 8;

pub struct Interpreter {
    pub module: ModuleId,
    pub bias: u64,
    pub layout: Layout,
    /// The address of `_PyRuntime`.
    pub runtime: u64,
    /// Without a path, which only the running process can tell.
    pub spec: Spec,
    /// Its file holds no other program's code.
    pub is_alone: bool,
    pub files: Option<Arc<dyn Files>>,
    /// The pieces of the loop that runs frames, by the file's own addresses.
    evaluation: Vec<Range<u64>>,
    functions: Functions,
}

pub fn is_named_like_python(file_name: &str) -> bool {
    file_name.starts_with("python") || file_name.starts_with("libpython")
}

pub fn is_interpreter(module: &Module) -> bool {
    SymbolTable::exported(module).is_some_and(|symbols| symbols.address_of("PyEval_EvalFrameEx").is_some())
}

/// The major and minor version. Before 3.11, only the functions that each release has added tell it.
fn version(module: &Module, symbols: &SymbolTable) -> Option<[u8; 2]> {
    if let Some(address) = symbols.address_of("Py_Version") {
        let [major, minor, ..] = (module.unsigned(address, 4)? as u32).to_be_bytes();
        return Some([major, minor]);
    }
    let added = [("PyIter_Send", 10), ("PyFrame_GetCode", 9)];
    added.into_iter().find(|(name, _)| symbols.address_of(name).is_some()).map(|(_, minor)| [3, minor])
}

fn evaluation_loop(module: &Module, symbols: &SymbolTable) -> Vec<Range<u64>> {
    let Some(main) = symbols.address_of("_PyEval_EvalFrameDefault").and_then(|start| module.function_at(start)) else {
        return Vec::new();
    };
    let mut jumps: FxHashMap<Range<u64>, usize> = FxHashMap::default();
    for target in jumps_out_of(module, main.clone()) {
        let known = jumps.keys().find(|piece| piece.contains(&target)).cloned();
        if let Some(piece) = known.or_else(|| module.function_at(target)) {
            *jumps.entry(piece).or_default() += 1;
        }
    }
    jumps.into_iter().filter(|(_, count)| *count >= JUMPS_TO_A_PIECE).map(|(piece, _)| piece).chain([main]).collect()
}

impl Interpreter {
    /// A `program` that uses the interpreter's data may have its own copy of that. The error says why there are no
    /// Python frames.
    pub fn open(module: &Module, bias: u64, program: Option<(&Module, u64)>) -> Result<Self, String> {
        let supported = format!("use Python 3.{OLDEST} to 3.{NEWEST}");
        let symbols = SymbolTable::exported(module).ok_or("the interpreter exports no symbols")?;
        let [major, minor] =
            version(module, &symbols).ok_or(format!("this Python is older than 3.{OLDEST}; {supported}"))?;
        let unknown = || format!("Python {major}.{minor} has an unknown layout; {supported}, or a newer ascribe");
        let runtime = symbols.address_of("_PyRuntime").filter(|_| major == 3).ok_or_else(unknown)?;
        let layout = Layout::of(minor, module, runtime).ok_or_else(unknown)?;
        let address_of = |name: &str| {
            let copied =
                program.and_then(|(it, bias)| Some(SymbolTable::exported(it)?.address_of(name)?.wrapping_add(bias)));
            copied.or_else(|| Some(symbols.address_of(name)?.wrapping_add(bias))).ok_or_else(unknown)
        };
        // The loop makes its record the thread's current one first, and fills it in afterwards.
        let entry = symbols.address_of("_PyEval_EvalFrameDefault").filter(|_| layout.frame_in_current.is_some());
        let building = entry.and_then(|entry| after_first_store(module, entry, layout.current_frame));
        let is_alone = is_named_like_python(&module.name());
        Ok(Self {
            module: module.id,
            bias,
            layout,
            runtime: address_of("_PyRuntime")?,
            spec: Spec {
                layout: layout.for_chains(),
                code_type: address_of("PyCode_Type")?,
                building: building.map_or([0; 2], |it| [it.start, it.end].map(|pc| pc.wrapping_add(bias))),
                ..Spec::default()
            },
            is_alone,
            files: module.origin.files.clone(),
            evaluation: evaluation_loop(module, &symbols),
            functions: Functions::new(SymbolTable::internal(module).as_ref().unwrap_or(&symbols)),
        })
    }

    pub fn is_evaluation(&self, address: u64) -> bool {
        self.evaluation.iter().any(|piece| piece.contains(&address))
    }

    pub fn purpose_at(&self, address: u64) -> Option<Purpose> {
        if self.is_evaluation(address) { Some(Purpose::Dispatch) } else { self.functions.purpose_at(address) }
    }
}
