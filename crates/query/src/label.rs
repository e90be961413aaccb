//! The names that cost is grouped under, numbered.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::path::{Component, Path, PathBuf};

use ascribe_model::{Symbol, SymbolKind};
use regex::Regex;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// The same profile gives the same numbers each time that it is loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LabelId(pub u32);

impl LabelId {
    /// The root of every tree.
    pub const ALL: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A symbol's name, a line in it, or a value on another axis such as a thread's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label<'a> {
    pub name: &'a str,
    /// Nothing for what is no frame.
    pub kind: Option<SymbolKind>,
    pub module: &'a str,
    pub file: &'a str,
    /// Zero for a whole symbol.
    pub line: u32,
}

impl<'a> Label<'a> {
    /// Whether `--java` hides it.
    pub fn is_native(&self) -> bool {
        matches!(self.kind, Some(SymbolKind::Native | SymbolKind::Kernel | SymbolKind::Stub | SymbolKind::Jit))
    }

    pub fn text(&self) -> Cow<'a, str> {
        if self.line == 0 { self.name.into() } else { format!("{}:{}", self.name, self.line).into() }
    }
}

/// A line's text is made when it is shown, since a profile has many more lines than anyone looks at.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Entry {
    Symbol { symbol: u32, line: u32 },
    Value(u32),
}

pub struct Labels {
    entries: Vec<Entry>,
    symbols: Vec<Symbol>,
    values: Vec<String>,
    by_symbol_name: FxHashMap<String, LabelId>,
    /// By the label of the first function of that name, and a file.
    by_symbol_file: FxHashMap<(LabelId, PathBuf), LabelId>,
    by_value: FxHashMap<String, LabelId>,
    /// By the symbol's name, its file and the line.
    by_line: FxHashMap<(LabelId, u32, u32), LabelId>,
    files: FxHashMap<String, u32>,
}

/// What the frames of one symbol need to find their labels.
#[derive(Clone, Copy)]
pub(crate) struct SymbolRef {
    index: u32,
    file: u32,
    pub name: LabelId,
    pub kind: SymbolKind,
}

impl Labels {
    pub(crate) fn new() -> Self {
        Self {
            entries: vec![Entry::Value(0)],
            symbols: Vec::new(),
            values: vec!["all".into()],
            by_symbol_name: FxHashMap::default(),
            by_symbol_file: FxHashMap::default(),
            by_value: FxHashMap::default(),
            by_line: FxHashMap::default(),
            files: FxHashMap::default(),
        }
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, id: LabelId) -> Label<'_> {
        match self.entries[id.index()] {
            Entry::Value(value) => {
                Label { name: &self.values[value as usize], kind: None, module: "", file: "", line: 0 }
            }
            Entry::Symbol { symbol, line } => {
                let Symbol { name, kind, module, file, .. } = &self.symbols[symbol as usize];
                Label { name, kind: Some(*kind), module, file, line }
            }
        }
    }

    /// By name, line and file, so that ties fall the same way however the profile was stored.
    pub fn order(&self, a: LabelId, b: LabelId) -> Ordering {
        let (a, b) = (self.get(a), self.get(b));
        (a.name, a.line, a.file).cmp(&(b.name, b.line, b.file))
    }

    /// A test of labels that runs `pattern` only once on each.
    pub fn matcher<'a>(&'a self, pattern: &'a Regex) -> impl FnMut(LabelId) -> bool + 'a {
        self.test(|label| pattern.is_match(&label.text()))
    }

    /// Remembers what `test` said of each label.
    pub fn test<'a>(&'a self, test: impl Fn(Label) -> bool + 'a) -> impl FnMut(LabelId) -> bool + 'a {
        let mut known = vec![None; self.count()];
        move |id| *known[id.index()].get_or_insert_with(|| test(self.get(id)))
    }

    pub(crate) fn add_symbol(&mut self, symbol: Symbol) -> SymbolRef {
        let (index, files) = (self.symbols.len() as u32, self.files.len() as u32);
        let entry = Entry::Symbol { symbol: index, line: 0 };
        let mut name =
            *self.by_symbol_name.entry(symbol.name.clone()).or_insert_with(|| push(&mut self.entries, entry));
        let known = self.get_symbol(name).is_some_and(|known| !known.file.is_empty());
        if !known && !symbol.file.is_empty() {
            self.entries[name.index()] = entry;
        }
        // These names hold no class or module, so only their files tell two functions apart.
        if matches!(symbol.kind, SymbolKind::Native | SymbolKind::Jit | SymbolKind::Other) && !symbol.file.is_empty() {
            let key = (name, without_dots(&symbol.file));
            name = *self
                .by_symbol_file
                .entry(key)
                .or_insert_with(|| if known { push(&mut self.entries, entry) } else { name });
        }
        let reference =
            SymbolRef { index, file: *self.files.entry(symbol.file.clone()).or_insert(files), name, kind: symbol.kind };
        self.symbols.push(symbol);
        reference
    }

    pub(crate) fn add_line(&mut self, symbol: SymbolRef, line: u32) -> LabelId {
        if line == 0 {
            return symbol.name;
        }
        let entry = Entry::Symbol { symbol: symbol.index, line };
        *self.by_line.entry((symbol.name, symbol.file, line)).or_insert_with(|| push(&mut self.entries, entry))
    }

    pub(crate) fn add_value(&mut self, text: &str) -> LabelId {
        *self.by_value.entry(text.into()).or_insert_with(|| {
            self.values.push(text.into());
            push(&mut self.entries, Entry::Value(self.values.len() as u32 - 1))
        })
    }

    fn get_symbol(&self, id: LabelId) -> Option<&Symbol> {
        match self.entries[id.index()] {
            Entry::Symbol { symbol, .. } => self.symbols.get(symbol as usize),
            Entry::Value(_) => None,
        }
    }
}

/// Compilers reach one header by many ways.
fn without_dots(file: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for part in Path::new(file).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => _ = path.pop(),
            part => path.push(part),
        }
    }
    path
}

fn push(entries: &mut Vec<Entry>, entry: Entry) -> LabelId {
    entries.push(entry);
    LabelId(entries.len() as u32 - 1)
}
