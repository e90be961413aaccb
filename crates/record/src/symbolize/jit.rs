//! Follows the perf map of one process.

use std::fs::File;
use std::io::Read;

use ascribe_model::{Id, Mode, Symbol, SymbolKind};
use ascribe_native::PerfMap;
use rustc_hash::FxHashMap;

use super::catalog::Catalog;
use crate::process::ProcessKey;
use crate::unwind::JitMap;

const LARGEST_READ: u64 = 64 << 20;
const LONGEST_LINE: usize = 64 << 10;

pub struct JitNames {
    place: JitMap,
    file: Option<File>,
    /// A line that the JIT is still writing.
    unfinished: Vec<u8>,
    map: PerfMap,
    frames: FxHashMap<u64, Id>,
}

impl JitNames {
    pub fn new(place: JitMap) -> Self {
        Self { place, file: None, unfinished: Vec::new(), map: PerfMap::default(), frames: FxHashMap::default() }
    }

    pub fn process(&self) -> ProcessKey {
        self.place.process
    }

    fn open(&self) -> Option<File> {
        let file = self.place.view.open_own(&self.place.path)?;
        (file.metadata().ok()?.modified().ok() >= self.place.not_before).then_some(file)
    }

    pub fn read_new_lines(&mut self) {
        self.file = self.file.take().or_else(|| self.open());
        let Some(file) = &self.file else { return };
        if file.take(LARGEST_READ).read_to_end(&mut self.unfinished).is_ok_and(|read| read > 0) {
            let whole = self.map.extend(&self.unfinished);
            self.unfinished = self.unfinished.split_off(whole);
            self.unfinished.truncate(LONGEST_LINE);
            self.frames.clear();
        }
    }

    pub fn frame(&mut self, address: u64, catalog: &mut Catalog) -> Option<Id> {
        if let Some(&known) = self.frames.get(&address) {
            return Some(known);
        }
        let frame = catalog.frame(Symbol::new(SymbolKind::Jit, self.map.name_at(address)?, "", ""), 0, Mode::Plain);
        self.frames.insert(address, frame);
        Some(frame)
    }
}
