//! Names the frames of one chunk's stack traces. It needs no sink, so that it can run a chunk ahead on another thread.

use std::ops::Range;

use ascribe_model::{Frame, Id, Mode, Symbol, SymbolKind, marker};
use rustc_hash::{FxHashMap, FxHashSet};

use super::chunk::{Chunk, Record};
use super::names::class_of;
use super::{Fault, limits};
use crate::import::sink::symbol_named;

/// The JDK keeps 64 frames unless `stackdepth` says more.
const TOO_DEEP: &str = "[deeper than JFR's stackdepth]";

#[derive(Default)]
pub(super) struct Stacks {
    /// What no earlier chunk has defined.
    pub symbols: Vec<Symbol>,
    pub frames: Vec<Frame>,
    /// Where in `paths` each stack trace lies, by its key.
    places: FxHashMap<u64, Range<usize>>,
    paths: Vec<Id>,
}

impl Stacks {
    /// Root first.
    pub fn path(&self, key: u64) -> impl Iterator<Item = Id> {
        self.paths[self.places.get(&key).cloned().unwrap_or_default()].iter().rev().copied()
    }
}

#[derive(Default)]
pub(super) struct StackNamer {
    defined: FxHashSet<Id>,
    stacks: Stacks,
    /// By method, line and type. This and the following hold for one chunk, whose keys they have.
    frames: FxHashMap<[u64; 3], Id>,
    java_methods: FxHashMap<u64, Id>,
    /// Each one's name and file.
    classes: FxHashMap<u64, (String, String)>,
    modes: FxHashMap<u64, Mode>,
}

/// async-profiler writes a native function as a method of its library, with one of these signatures.
fn native_symbol(frame: &Record, method: &Record) -> Option<Symbol> {
    matches!(&*method.text("descriptor"), "()L;" | "(Lk;)L;").then(|| {
        let (name, library) = (method.text("name"), method.object("type").map(|library| library.text("name")));
        match &*frame.text("type") {
            "Kernel" => Symbol::new(SymbolKind::Kernel, name.trim_end_matches("_[k]"), "kernel", ""),
            _ => symbol_named(SymbolKind::Native, &name, &library.unwrap_or_default(), ""),
        }
    })
}

impl StackNamer {
    fn java_symbol(&mut self, method: &Record) -> Symbol {
        let (class, file) = self.classes.entry(method.number("type")).or_insert_with(|| {
            let class = class_of(method, "type");
            let file = class.split('$').next().unwrap_or("").replace('.', "/") + ".java";
            (class, file)
        });
        Symbol::new(SymbolKind::Java, [&**class, &method.text("name")].join("."), "", &**file)
    }

    fn symbol(&mut self, symbol: Symbol) -> Id {
        let id = symbol.id;
        if self.defined.insert(id) {
            self.stacks.symbols.push(symbol);
        }
        id
    }

    fn frame(&mut self, symbol: Id, line: u32, mode: Mode) -> Id {
        let frame = Frame::new(symbol, line, mode);
        if self.defined.insert(frame.id) {
            self.stacks.frames.push(frame);
        }
        frame.id
    }

    fn plain_frame(&mut self, symbol: Symbol) -> Id {
        let symbol = self.symbol(symbol);
        self.frame(symbol, 0, Mode::Plain)
    }

    fn name(&mut self, frame: &Record, [method_key, line, kind]: [u64; 3]) -> Id {
        let symbol = match self.java_methods.get(&method_key) {
            Some(&symbol) => symbol,
            None => {
                let Some(method) = frame.object("method") else {
                    return self.plain_frame(Symbol::marker(marker::UNKNOWN));
                };
                if let Some(symbol) = native_symbol(frame, &method) {
                    return self.plain_frame(symbol);
                }
                let symbol = self.java_symbol(&method);
                let symbol = self.symbol(symbol);
                *self.java_methods.entry(method_key).or_insert(symbol)
            }
        };
        let mode = *self.modes.entry(kind).or_insert_with(|| match &*frame.text("type") {
            "Interpreted" => Mode::Interpreted,
            "Inlined" => Mode::Inlined,
            "Native" => Mode::Plain,
            _ => Mode::Compiled,
        });
        self.frame(symbol, (line as i32).try_into().unwrap_or(0), mode)
    }

    fn add_stack_of(&mut self, event: &Record) -> Result<(), Fault> {
        let (key, start) = (event.number("stackTrace"), self.stacks.paths.len());
        if self.stacks.places.contains_key(&key) {
            return Ok(());
        }
        let (trace, mut positions) = (event.object("stackTrace"), None);
        for frame in trace.iter().flat_map(|trace| trace.elements("frames")) {
            let find = || ["method", "lineNumber", "type"].map(|field| frame.class.position(field));
            let key = positions.get_or_insert_with(find).map(|position| frame.number_at(position));
            let id = self.frames.get(&key).copied().unwrap_or_else(|| {
                let id = self.name(&frame, key);
                *self.frames.entry(key).or_insert(id)
            });
            self.stacks.paths.push(id);
            limits::check_depth(self.stacks.paths.len() - start)?;
        }
        let why_cut = match trace {
            Some(trace) if trace.number("truncated") != 0 => Some(TOO_DEEP),
            _ => (self.stacks.paths.len() == start).then_some(marker::UNKNOWN),
        };
        for name in why_cut.into_iter().flat_map(|why| [why, marker::TRUNCATED]) {
            let id = self.plain_frame(Symbol::marker(name));
            self.stacks.paths.push(id);
        }
        self.stacks.places.insert(key, start..self.stacks.paths.len());
        Ok(())
    }

    /// Those of the events of the classes that `wanted` has something for.
    pub fn stacks<T: Copy>(&mut self, chunk: &Chunk, wanted: &[Option<T>]) -> Result<Stacks, Fault> {
        self.frames.clear();
        self.java_methods.clear();
        self.classes.clear();
        self.modes.clear();
        chunk.events(wanted, |_, event| self.add_stack_of(event))?;
        Ok(std::mem::take(&mut self.stacks))
    }
}
