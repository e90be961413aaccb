//! A compiled method's debug information: which chain of inlined methods each pc belongs to.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;

use ascribe_model::{Id, Mode};
use ascribe_native::Memory;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::layout::Layout;
use crate::stream::Stream;
use crate::vm_structs::Struct;

const LARGEST_PC_TABLE: u64 = 16 << 20;
const MOST_METADATA: u64 = 4096;
const DEEPEST_INLINING: usize = 1000;
/// The sender of an outermost scope, and the scope of the table's sentinels.
const NO_SCOPE: u32 = 0;
/// A call's own instructions lie before its callee's and a few traps. Those before this many scopes are not its own.
const FOLLOWERS_OF_A_STRAY: usize = 6;
/// An instruction that several places need, such as a poll's, is copied to each with the description of the first.
const FOLLOWERS_OF_A_COPY: usize = 3;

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
    /// It describes only its calls and safepoint polls, as without `DebugNonSafepoints`. The next entry then says
    /// nothing of the instructions before it.
    pub is_coarse: bool,
    /// Of coarse code: the frames that hold for all its instructions, innermost first.
    pub sure_frames: OnceCell<Option<Vec<Id>>>,
    scopes: u64,
    metadata: Range<u64>,
    /// By scope: its frame, and the scope that it was inlined into.
    decoded: RefCell<FxHashMap<u32, (Id, u32)>>,
    /// By scope.
    is_stray: RefCell<FxHashMap<u32, bool>>,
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
        let pcs: Box<[(u32, u32)]> = entries.collect();
        // Each safepoint has one entry, and one map for the collector.
        let safepoints = match header.u64(fields.oop_maps)? {
            0 => 0,
            maps => memory.unsigned(maps.wrapping_add(fields.oop_map_count), 4)?,
        };
        Some(Self {
            is_coarse: pcs.len() as u64 <= safepoints,
            sure_frames: OnceCell::new(),
            compile_id: header.i32(fields.compile_id)?,
            method: header.u64(fields.method)?,
            stubs_start: fields.stubs.address(header)?,
            deopt_handlers: fields.deopt_handlers.iter().filter_map(|handler| handler.address(header)).collect(),
            original_pc_offset: header.i32(fields.original_pc)?,
            pcs,
            scopes: fields.scopes.address(header)?,
            metadata: fields.metadata.address(header)?..fields.metadata_end.address(header)?,
            decoded: RefCell::default(),
            is_stray: RefCell::default(),
        })
    }

    /// A native method's wrapper has none.
    pub fn has_debug_info(&self) -> bool {
        !self.pcs.is_empty()
    }

    /// The methods and classes that its code depends on. Most JVMs list every inlined method among them.
    pub fn metadata(&self, memory: &dyn Memory) -> Vec<u64> {
        let count = (self.metadata.end.saturating_sub(self.metadata.start) / 8).min(MOST_METADATA);
        let table = memory.up_to(self.metadata.start, count as usize * 8);
        table.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).filter(|&word| word != 0).collect()
    }

    /// An entry describes the instructions that end at its offset. This is the first that ends at `offset` or later.
    fn entry_from(&self, offset: u64) -> Option<(u32, u32)> {
        self.pcs.get(self.pcs.partition_point(|&(end, _)| u64::from(end) < offset)).copied()
    }

    pub fn has_entry_at(&self, offset: u64) -> bool {
        self.entry_from(offset).is_some_and(|(end, _)| u64::from(end) == offset)
    }

    /// Its sender, its `Method*` and its bytecode index.
    fn read_scope(&self, layout: &Layout, memory: &dyn Memory, scope: u32) -> Option<(u32, u64, Option<u16>)> {
        let bytes = memory.up_to(self.scopes.wrapping_add(scope.into()), 15);
        let mut stream = Stream::new(&bytes, layout.version);
        let (sender, method, index) = (stream.unsigned()?, stream.unsigned()?, stream.unsigned()?);
        let method = memory.pointer(self.metadata.start.wrapping_add(u64::from(method.checked_sub(1)?) * 8))?;
        // The index is stored plus one, since a method's entry has index -1.
        Some((sender, method, index.checked_sub(1).and_then(|index| index.try_into().ok())))
    }

    fn count_followers(&self, scope: u32) -> usize {
        FxHashSet::from_iter(self.pcs.windows(2).filter(|pair| pair[0].1 == scope).map(|pair| pair[1].1)).len()
    }

    /// C2 inlines some calls late, such as those that box a number. Whatever it makes afterwards, such as unrolled loops
    /// and spills, it describes as part of the last of these calls, all over the method. Such an instruction belongs with
    /// a neighbour that is described otherwise, whose end this returns. `is_call` gets a `Method*` and a bytecode index.
    pub fn skip_strays(
        &self,
        layout: &Layout,
        memory: &dyn Memory,
        offset: u64,
        mut is_call: impl FnMut(u64, u16) -> bool,
    ) -> u64 {
        let mut is_stray = |scope: u32| {
            *self.is_stray.borrow_mut().entry(scope).or_insert_with(|| {
                let place = (self.count_followers(scope) >= FOLLOWERS_OF_A_STRAY)
                    .then(|| self.read_scope(layout, memory, scope))
                    .flatten();
                matches!(place, Some((_, method, Some(index))) if is_call(method, index))
            })
        };
        let (earlier, later) = self.pcs.split_at(self.pcs.partition_point(|&(end, _)| u64::from(end) < offset));
        if later.first().is_none_or(|&(_, scope)| !is_stray(scope)) {
            return offset;
        }
        let next = later.iter().find(|&&(_, scope)| !is_stray(scope));
        let previous = earlier.iter().rfind(|&&(_, scope)| !is_stray(scope));
        let is_in_place = |&&(_, scope): &&(u32, u32)| self.count_followers(scope) < FOLLOWERS_OF_A_COPY;
        next.filter(is_in_place).or(previous.filter(is_in_place)).or(next).map_or(offset, |&(end, _)| end.into())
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
            let (sender, method, index) = self.read_scope(layout, memory, scope)?;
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
