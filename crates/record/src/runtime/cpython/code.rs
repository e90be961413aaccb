//! From a link of a chain to a frame with its name and line.

use ascribe_model::{Batch, Frame, Id, Mode, Symbol, SymbolKind};
use ascribe_native::{Memory, Snapshot};
use ascribe_wire::chain::{Chain, Link};
use rustc_hash::FxHashMap;

use super::interpreter::Interpreter;
use super::lines::Lines;
use super::modules::module_name;
use super::objects::Objects;

const MOST_CACHED: usize = 100_000;
/// The file of the code that the interpreter puts between a class's call and its `__init__`.
const INTERNAL_FILE: &str = "__init__";
/// More bytecode than this has no line.
const LONGEST_BYTECODE: u64 = 1 << 26;

struct Code {
    /// None for the interpreter's own.
    symbol: Option<Id>,
    first_line: u32,
    lines: Lines,
    /// By line.
    frames: FxHashMap<u32, Id>,
    /// Where each thread's copy of the bytecode starts, by its index.
    copies: FxHashMap<u32, u64>,
}

struct Text {
    name: String,
    file: String,
    first_line: u32,
    line_table: (Vec<u8>, bool),
}

pub enum Named {
    Frame(Id),
    Internal,
    /// It was freed before its name could be read.
    Unknown,
}

#[derive(Default)]
pub struct CodeCache {
    /// By identity.
    known: FxHashMap<u64, Code>,
    /// By file.
    modules: FxHashMap<String, String>,
    pub definitions: Batch,
}

pub fn reader(memory: &dyn Memory) -> impl FnMut(u64, &mut [u8]) -> bool {
    |address, buffer| memory.read(address, buffer) == buffer.len()
}

/// None unless `memory` has the very code that the link ran.
fn read_text(interpreter: &Interpreter, memory: &dyn Memory, link: &Link) -> Option<Text> {
    let layout = &interpreter.layout;
    let objects = Objects { layout, memory };
    let text = Text {
        name: objects.string(objects.pointer(link.code, layout.name)?)?,
        file: objects.string(objects.pointer(link.code, layout.file)?)?,
        first_line: memory.unsigned(link.code.wrapping_add(layout.first_line), 4)? as u32,
        line_table: objects.bytes(objects.pointer(link.code, layout.line_table)?)?,
    };
    (interpreter.spec.identity(link.code, &mut reader(memory)) == link.identity).then_some(text)
}

impl Code {
    /// None before the first instruction.
    fn offset(&mut self, interpreter: &Interpreter, memory: &dyn Memory, link: &Link) -> Option<u64> {
        let (layout, [instruction, _, flags]) = (&interpreter.layout, link.words);
        let mut start = link.code.wrapping_add(layout.bytecode);
        if let Some((copies, index)) = layout.bytecode_copies
            && let index @ 1.. = (flags >> (index % 8 * 8)) as u32
        {
            let read = || memory.pointer(memory.pointer(link.code + copies)?.wrapping_add(8 + 8 * u64::from(index)));
            start = self.copies.get(&index).copied().or_else(read).unwrap_or(0);
            self.copies.insert(index, start);
        }
        match layout.minor {
            ..=9 => u64::try_from(instruction as i32).ok(),
            10 => u64::try_from(instruction as i32).ok().map(|index| 2 * index),
            _ => instruction.checked_sub(start),
        }
    }
}

impl CodeCache {
    fn module_of(&mut self, interpreter: &Interpreter, memory: &dyn Memory, link: &Link, file: &str) -> String {
        if let Some(known) = self.modules.get(file) {
            return known.clone();
        }
        let declared = Objects { layout: &interpreter.layout, memory }.module_name(link.words[1]);
        let name = module_name(file, declared.as_deref(), interpreter.files.as_deref());
        // Any module can run code from a string.
        if !file.starts_with('<') {
            self.modules.insert(file.into(), name.clone());
        }
        name
    }

    fn read(&mut self, interpreter: &Interpreter, memory: &dyn Memory, pieces: &Snapshot, link: &Link) -> Option<Code> {
        let Text { name, file, first_line, line_table: (table, is_whole) } = match read_text(interpreter, pieces, link)
        {
            Some(text) if text.line_table.1 => text,
            partial => read_text(interpreter, memory, link).or(partial)?,
        };
        let mut symbol = None;
        if file != INTERNAL_FILE {
            let name = format!("{}.{name}", self.module_of(interpreter, memory, link, &file));
            let defined = Symbol::new(SymbolKind::Python, name, "", file);
            symbol = Some(defined.id);
            self.definitions.symbols.push(defined);
        }
        let lines = Lines::parse(interpreter.layout.minor, &table, first_line, is_whole);
        Some(Code { symbol, first_line, lines, frames: FxHashMap::default(), copies: FxHashMap::default() })
    }

    /// Reads the code that is new in a chain, from the chain's own pieces if it has them.
    pub fn learn(&mut self, interpreter: &Interpreter, memory: &dyn Memory, chain: &Chain) {
        if self.known.len() >= MOST_CACHED {
            self.known.clear();
            self.modules.clear();
        }
        let (mut pieces, mut last) = (None, 0);
        for link in chain.links() {
            if link.identity == 0 || link.identity == last || self.known.contains_key(&link.identity) {
                continue;
            }
            last = link.identity;
            let pieces = pieces.get_or_insert_with(|| {
                let mut pieces = Snapshot::default();
                for (address, bytes) in chain.pieces().filter(|(address, _)| address >> 63 == 0) {
                    pieces.insert(address, bytes);
                }
                pieces
            });
            if let Some(code) = self.read(interpreter, memory, pieces, &link) {
                self.known.insert(link.identity, code);
            }
        }
    }

    pub fn name(&mut self, interpreter: &Interpreter, memory: &dyn Memory, link: &Link) -> Named {
        let Some(code) = self.known.get_mut(&link.identity) else { return Named::Unknown };
        let Some(symbol) = code.symbol else { return Named::Internal };
        let line = match code.offset(interpreter, memory, link) {
            None => code.first_line,
            Some(offset @ ..LONGEST_BYTECODE) => code.lines.at(offset as u32),
            Some(_) => 0,
        };
        Named::Frame(*code.frames.entry(line).or_insert_with(|| {
            let frame = Frame::new(symbol, line, Mode::Plain);
            self.definitions.frames.push(frame);
            frame.id
        }))
    }
}
