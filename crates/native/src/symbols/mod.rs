//! From an address in a module to function names, inlined ones included, and source lines.

mod debug_file;
mod demangle;
mod dwarf;
mod go;
mod perf_map;
mod split;
mod table;
mod units;

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use debug_file::build_id;
pub use demangle::demangle;
use demangle::fortran_name;
use dwarf::Dwarf;
pub use dwarf::Section;
pub(crate) use dwarf::debug_section;
pub use go::{GoFunction, GoTable};
pub use perf_map::PerfMap;
use rustc_hash::FxHashMap;
pub use table::SymbolTable;

use crate::Module;
use crate::arch::function_reaches;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    pub function: String,
    /// Empty when unknown.
    pub file: String,
    /// Zero when unknown.
    pub line: u32,
    pub inlined: bool,
}

pub struct Symbolizer {
    module: Arc<Module>,
    /// The best first.
    tables: Vec<SymbolTable>,
    has_all_symbols: bool,
    dwarf: Option<Dwarf>,
    go: Option<GoTable>,
    plt: Vec<Range<u64>>,
    /// A function has many addresses.
    demangled: RefCell<FxHashMap<Box<str>, String>>,
}

impl Symbolizer {
    pub fn new(module: Arc<Module>) -> Self {
        let has_dwarf = dwarf::is_present(&module.bytes);
        let separate = if has_dwarf { None } else { debug_file::separate(&module) };
        let full = SymbolTable::full(&module.bytes).or_else(|| SymbolTable::full(&separate.as_ref()?.bytes));
        let has_all_symbols = full.is_some();
        let tables = match full {
            Some(full) => vec![full],
            None => {
                let embedded = debug_file::embedded(&module).and_then(|bytes| SymbolTable::full(&bytes));
                SymbolTable::exported(&module).into_iter().chain(embedded).collect()
            }
        };
        let own = debug_file::DebugFile { bytes: module.bytes.clone(), path: module.origin.path.clone() };
        let dwarf = separate.or(has_dwarf.then_some(own)).and_then(|file| {
            let supplement = debug_file::supplement(&file, &module.origin);
            Dwarf::load(&file.bytes, supplement.as_ref(), split::SplitFiles::new(&module.origin, &file.path))
        });
        let plt = [".plt", ".plt.sec", ".plt.got"].into_iter().filter_map(|name| module.section(name)).collect();
        let go = GoTable::of(&module);
        Self { module, tables, has_all_symbols, dwarf, go, plt, demangled: RefCell::default() }
    }

    /// Drops the debug data that it has parsed and no longer uses. To be called now and then.
    pub fn forget_idle_units(&self) {
        self.dwarf.iter().for_each(Dwarf::forget_idle_units);
    }

    pub fn module(&self) -> &Module {
        &self.module
    }

    pub fn debug_sections(&self) -> Option<Arc<gimli::Dwarf<Section>>> {
        self.dwarf.as_ref().map(|dwarf| dwarf.sections())
    }

    /// Where in `.debug_info` the unit with the code at `address` starts.
    pub fn unit_at(&self, address: u64) -> Option<usize> {
        self.dwarf.as_ref()?.unit_at(address)
    }

    /// The name and the addresses of the static data that holds `address`.
    pub fn object_at(&self, address: u64) -> Option<(String, Range<u64>)> {
        self.tables.iter().find_map(|table| table.object_at(address)).map(|(name, extent)| (demangle(&name), extent))
    }

    fn is_in_plt(&self, address: u64) -> bool {
        self.plt.iter().any(|section| section.contains(&address))
    }

    /// Names code without a symbol by where its function starts. The nearest exported name would be a wrong one.
    fn unnamed(&self, address: u64) -> String {
        let module = &self.module;
        if self.is_in_plt(address) {
            return format!("{}@plt", module.name());
        }
        format!("{}+{:#x}", module.name(), module.unwind_rule(address).map_or(address, |rule| rule.function.start))
    }

    fn demangled(&self, symbol: &str) -> String {
        let mut known = self.demangled.borrow_mut();
        if let Some(name) = known.get(symbol) {
            return name.clone();
        }
        known.entry(symbol.into()).or_insert(demangle(symbol)).clone()
    }

    /// The function at `address`, followed by those inlined into it, outermost first.
    pub fn locations(&self, address: u64) -> Vec<Location> {
        if let Some(function) = self.go.as_ref().and_then(|table| table.function_at(address)) {
            return function.locations(address);
        }
        let dwarf = self.dwarf.as_ref().filter(|_| !self.is_in_plt(address));
        let mut locations = dwarf.map(|dwarf| dwarf.locations(address)).unwrap_or_default();
        if locations.is_empty() {
            locations.push(Location::default());
        }
        let outermost = &mut locations[0].function;
        // Without the full table, the next symbol may be many functions away.
        let reaches = |start| {
            self.has_all_symbols
                || self.module.function_at(address).is_some_and(|it| it.start == start)
                || function_reaches(&*self.module, start, address)
        };
        match self.tables.iter().find_map(|table| table.name_at(address, reaches)) {
            // The debug data has the name of a Fortran program.
            Some(symbol) if symbol == "MAIN__" && !outermost.is_empty() => {}
            Some(symbol) => *outermost = self.demangled(&symbol),
            None if outermost.is_empty() => *outermost = self.unnamed(address),
            None => {}
        }
        for location in &mut locations {
            if let Some(name) = fortran_name(&location.function, &location.file) {
                location.function = name;
            }
        }
        locations
    }
}
