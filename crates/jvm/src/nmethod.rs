//! A compiled method's debug information: which chain of inlined methods each pc belongs to.

use std::cell::RefCell;

use ascribe_model::{Id, Mode};
use ascribe_native::Memory;
use rustc_hash::FxHashMap;

use crate::layout::Layout;
use crate::stream::Stream;
use crate::vm_structs::Struct;

const LARGEST_PC_TABLE: u64 = 16 << 20;
const DEEPEST_INLINING: usize = 1000;
/// The sender of an outermost scope, and the scope of the table's sentinels.
const NO_SCOPE: u32 = 0;

pub(crate) struct Nmethod {
    pub compile_id: i32,
    pub method: u64,
    /// Where the method's own code ends, and the stubs for its calls and exceptions begin.
    pub stubs_start: u64,
    pub deopt_handlers: Vec<u64>,
    /// Where in its frame a deoptimised method keeps the return address that a handler's has replaced.
    pub original_pc_offset: i32,
    /// Distances from the code's start, in order, with their scopes.
    pcs: Box<[(u32, u32)]>,
    scopes: u64,
    metadata: u64,
    /// By scope: its frame, and the scope that it was inlined into.
    decoded: RefCell<FxHashMap<u32, (Id, u32)>>,
}

impl Nmethod {
    pub fn read(layout: &Layout, memory: &dyn Memory, header: &Struct) -> Option<Self> {
        let fields = &layout.blob;
        let pcs = fields.pcs.address(header)?;
        let len = fields.pcs_end.address(header)?.checked_sub(pcs).filter(|&len| len <= LARGEST_PC_TABLE)?;
        let table = memory.bytes(pcs, len as usize)?;
        let entries = table.chunks_exact(fields.pc_desc_size as usize).filter_map(|entry| {
            let field = |offset: u64| Some(u32::from_le_bytes(*entry.get(offset as usize..)?.first_chunk()?));
            Some((field(fields.pc_desc_pc)?, field(fields.pc_desc_scope).filter(|&scope| scope != NO_SCOPE)?))
        });
        Some(Self {
            compile_id: header.i32(fields.compile_id)?,
            method: header.u64(fields.method)?,
            stubs_start: fields.stubs.address(header)?,
            deopt_handlers: fields.deopt_handlers.iter().filter_map(|handler| handler.address(header)).collect(),
            original_pc_offset: header.i32(fields.original_pc)?,
            pcs: entries.collect(),
            scopes: fields.scopes.address(header)?,
            metadata: fields.metadata.address(header)?,
            decoded: RefCell::default(),
        })
    }

    /// A native method's wrapper has none.
    pub fn has_debug_info(&self) -> bool {
        !self.pcs.is_empty()
    }

    /// An entry describes the instructions that end at its offset. This is the first that ends at `offset` or later.
    fn entry_from(&self, offset: u64) -> Option<(u32, u32)> {
        self.pcs.get(self.pcs.partition_point(|&(end, _)| u64::from(end) < offset)).copied()
    }

    pub fn has_entry_at(&self, offset: u64) -> bool {
        self.entry_from(offset).is_some_and(|(end, _)| u64::from(end) == offset)
    }

    /// The frames of the instruction that ends at `offset` or later, innermost first. `frame` names a `Method*` at a
    /// bytecode index.
    pub fn frames(
        &self,
        layout: &Layout,
        memory: &dyn Memory,
        offset: u64,
        mut frame: impl FnMut(u64, Option<u16>, Mode) -> Option<Id>,
    ) -> Option<Vec<Id>> {
        let mut decode = |scope: u32| {
            let bytes = memory.up_to(self.scopes.wrapping_add(scope.into()), 15);
            let mut stream = Stream::new(&bytes, layout.version);
            let (sender, method, index) = (stream.unsigned()?, stream.unsigned()?, stream.unsigned()?);
            let method = memory.pointer(self.metadata.wrapping_add(u64::from(method.checked_sub(1)?) * 8))?;
            // The index is stored plus one, since a method's entry has index -1.
            let index = index.checked_sub(1).and_then(|index| index.try_into().ok());
            let mode = if sender == NO_SCOPE { Mode::Compiled } else { Mode::Inlined };
            Some((frame(method, index, mode)?, sender))
        };
        let (mut scope, mut frames, mut decoded) = (self.entry_from(offset)?.1, Vec::new(), self.decoded.borrow_mut());
        while scope != NO_SCOPE {
            let (id, sender) =
                decoded.get(&scope).copied().or_else(|| decode(scope)).filter(|_| frames.len() < DEEPEST_INLINING)?;
            decoded.insert(scope, (id, sender));
            frames.push(id);
            scope = sender;
        }
        Some(frames)
    }
}
