//! From a `Method*` to a name and lines, with a cache that survives the reuse of unloaded classes' memory.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use ascribe_model::{Batch, Frame, Id, Mode, Symbol, SymbolKind};
use ascribe_native::Memory;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::class_name;
use crate::layout::{Layout, SourceFile};
use crate::stream::Stream;
use crate::vm_structs::Struct;

const HAS_LINE_TABLE: u16 = 1;
const LARGEST_LINE_TABLE: u64 = 1 << 18;
const MAX_CACHED: usize = 100_000;
/// The boot, platform and application loaders.
const LASTING_LOADERS: usize = 3;

pub(crate) struct Method {
    pub symbol: Id,
    pub name: Box<str>,
    /// Empty for a native method.
    pub bytecodes: Range<u64>,
    pub pool: u64,
    lines: Vec<(u16, u32)>,
    frames: RefCell<Vec<(u16, Mode, Id)>>,
}

impl Method {
    pub fn calls_at(&self, index: u16, memory: &dyn Memory) -> bool {
        // The five of the class file's format, and HotSpot's own for a method handle.
        matches!(memory.unsigned(self.bytecodes.start.wrapping_add(index.into()), 1), Some(0xb6..=0xba | 0xe9))
    }

    /// The frame at a bytecode index. Without one, it is at the method's first line.
    pub fn frame(&self, index: Option<u16>, mode: Mode, definitions: &mut Batch) -> Id {
        let index = index.unwrap_or(0);
        let mut frames = self.frames.borrow_mut();
        let position = frames.binary_search_by_key(&(index, mode), |&(index, mode, _)| (index, mode));
        let position = position.unwrap_or_else(|position| {
            let entry = self.lines[..self.lines.partition_point(|&(start, _)| start <= index)].last();
            let frame = Frame::new(self.symbol, entry.map_or(0, |&(_, line)| line), mode);
            definitions.frames.push(frame);
            frames.insert(position, (index, mode, frame.id));
            position
        });
        frames[position].2
    }
}

struct Class {
    name: String,
    file: String,
    pool_length: u64,
    loader: u64,
}

impl Class {
    fn read(layout: &Layout, memory: &dyn Memory, pool: u64) -> Option<Self> {
        let layout = &layout.class;
        let header = Struct::read(memory, pool, layout.pool_size);
        let holder = header.u64(layout.pool_holder)?;
        let name = layout.name_of(memory, holder)?;
        let file_index = match layout.source_file {
            SourceFile::InPool(field) => header.u16(field)?.into(),
            SourceFile::InClass(field) => memory.unsigned(holder.wrapping_add(field), 2)?,
        };
        let file = (file_index != 0).then(|| layout.pool_text(memory, pool, file_index)).flatten();
        let name = class_name(&name);
        let file = file.map_or(String::new(), |file| match name.rsplit_once('.') {
            Some((package, _)) => format!("{}/{file}", package.replace('.', "/")),
            None => file,
        });
        let loader = memory.u64(holder.wrapping_add(layout.loader))?;
        Some(Self { name, file, loader, pool_length: header.i32(layout.pool_length)?.try_into().ok()? })
    }
}

/// What was read between two unloadings.
#[derive(Default)]
struct Generation {
    methods: FxHashMap<u64, Rc<Method>>,
    /// By constant pool.
    classes: FxHashMap<u64, Rc<Class>>,
    loaders: FxHashSet<u64>,
    has_new_loader: bool,
}

impl Generation {
    fn read(&mut self, layout: &Layout, memory: &dyn Memory, address: u64, definitions: &mut Batch) -> Option<Method> {
        let fields = &layout.method;
        let constant_part = memory.pointer(address.wrapping_add(fields.constant_part))?;
        let header = Struct::read(memory, constant_part, fields.constant_part_size);
        let pool = header.u64(fields.pool)?;
        let class = self.classes.get(&pool).cloned().or_else(|| Class::read(layout, memory, pool).map(Rc::new))?;
        let name_index = header.u16(fields.name_index).map(u64::from).filter(|&index| index < class.pool_length)?;
        let name = layout.class.pool_text(memory, pool, name_index)?;

        // The bytecodes follow the header, and the line table follows them.
        let start = constant_part.checked_add(fields.constant_part_size)?;
        let bytecodes = start..start.checked_add(header.u16(fields.code_size)?.into())?;
        let end = constant_part.checked_add(u64::try_from(header.i32(fields.total_words)?).ok()? * 8)?;
        let table_len = end.checked_sub(bytecodes.end)?.min(LARGEST_LINE_TABLE);
        let has_lines = header.u16(fields.flags)? & HAS_LINE_TABLE != 0;
        let table = if has_lines { memory.up_to(bytecodes.end, table_len as usize) } else { Vec::new() };

        let symbol = Symbol::new(SymbolKind::Java, format!("{}.{name}", class.name), "", &class.file);
        let lines = Stream::new(&table, layout.version).line_table();
        let method = Method {
            symbol: symbol.id,
            name: symbol.name.as_str().into(),
            bytecodes,
            pool,
            lines,
            frames: RefCell::default(),
        };
        definitions.symbols.push(symbol);
        self.has_new_loader |= self.loaders.insert(class.loader) && self.loaders.len() > LASTING_LOADERS;
        self.classes.insert(pool, class);
        Some(method)
    }
}

/// How often a JVM has been seen to unload classes, and when it last was.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unloading {
    pub count: u64,
    pub seen_at: u64,
}

#[derive(Default)]
pub(crate) struct Methods {
    current: Generation,
    /// Serves samples that may be older than the last unloading, whose methods may be gone.
    previous: Generation,
    unloadings: u64,
    unloaded_by: u64,
}

impl Methods {
    pub fn observe_unloading(&mut self, unloading: Unloading, now: u64) {
        if unloading.count > self.unloadings {
            self.previous = std::mem::take(&mut self.current);
            // What was read before the last but one is of no use to any sample.
            if unloading.count > self.unloadings + 1 {
                self.previous = Generation::default();
            }
            self.unloadings = unloading.count;
            self.unloaded_by = unloading.seen_at;
        } else if self.current.methods.len() > MAX_CACHED {
            self.previous = std::mem::take(&mut self.current);
            self.unloaded_by = now;
        }
    }

    pub fn take_new_loader(&mut self) -> bool {
        std::mem::take(&mut self.current.has_new_loader)
    }

    fn generation(&mut self, time: u64) -> &mut Generation {
        if time <= self.unloaded_by { &mut self.previous } else { &mut self.current }
    }

    /// The method that lay at `address` at `time`.
    pub fn get(
        &mut self,
        layout: &Layout,
        memory: &dyn Memory,
        address: u64,
        time: u64,
        definitions: &mut Batch,
    ) -> Option<Rc<Method>> {
        let generation = self.generation(time);
        if let Some(method) = generation.methods.get(&address) {
            return Some(method.clone());
        }
        if !address.is_multiple_of(8) {
            return None;
        }
        let method = Rc::new(generation.read(layout, memory, address, definitions)?);
        generation.methods.insert(address, method.clone());
        Some(method)
    }

    /// For an entry that contradicts a frame, as after a class was redefined.
    pub fn forget(&mut self, address: u64, time: u64) {
        let generation = self.generation(time);
        if generation.methods.remove(&address).is_some() {
            generation.classes.clear();
        }
    }
}
