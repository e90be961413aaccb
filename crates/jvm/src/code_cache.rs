//! Finds the blob of generated code at a pc, and notices when the JVM has reused its place.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use ascribe_native::Memory;
use rustc_hash::FxHashMap;

use crate::layout::Layout;
use crate::nmethod::Nmethod;
use crate::vm_structs::Struct;

const FREE_SEGMENT: u8 = 0xff;
const MAX_HOPS: usize = 100_000;
/// A freed method still answers for late samples this long, unless other code has taken its place.
const RETIREMENT_NS: u64 = 1_000_000_000;
const MAX_CACHED: usize = 20_000;

pub(crate) enum Kind {
    Compiled(Nmethod),
    Interpreter,
    Stub(Rc<str>),
}

pub(crate) struct Blob {
    pub extent: Range<u64>,
    pub code_start: u64,
    /// Zero if the frame has no fixed size.
    pub frame_bytes: i32,
    pub kind: Kind,
    pub retired: Cell<bool>,
    confirmed_at: Cell<u64>,
}

#[derive(Clone)]
pub(crate) struct CodeHeap {
    pub extent: Range<u64>,
    segment_map: u64,
    log2_segment_size: u32,
}

impl CodeHeap {
    pub fn read_all(layout: &Layout, memory: &dyn Memory) -> Option<Vec<Self>> {
        let fields = &layout.heap;
        let heap = |&heap: &u64| {
            let bound = |space: u64, field| memory.pointer(heap.wrapping_add(space).wrapping_add(field));
            Some(CodeHeap {
                extent: bound(fields.memory, fields.low_boundary)?..bound(fields.memory, fields.high_boundary)?,
                segment_map: bound(fields.segment_map, fields.low_boundary)?,
                log2_segment_size: memory
                    .unsigned(heap.wrapping_add(fields.log2_segment_size), 4)
                    .filter(|&it| it < 32)? as u32,
            })
        };
        fields.heaps.iter().map(heap).collect()
    }

    /// Each segment's byte says how many segments to go back, and is zero at a block's start.
    fn block_start(&self, memory: &dyn Memory, pc: u64) -> Option<u64> {
        const WINDOW: u64 = 512;
        let mut segment = (pc - self.extent.start) >> self.log2_segment_size;
        let (mut first, mut window) = (u64::MAX, Vec::new());
        for _ in 0..MAX_HOPS {
            if segment < first {
                first = segment.saturating_sub(WINDOW);
                window = memory.bytes(self.segment_map.wrapping_add(first), (segment - first) as usize + 1)?;
            }
            match window[(segment - first) as usize] {
                0 => return Some(self.extent.start + (segment << self.log2_segment_size)),
                FREE_SEGMENT => return None,
                hop => segment = segment.checked_sub(hop.into())?,
            }
        }
        None
    }
}

#[derive(Default)]
pub(crate) struct CodeCache {
    heaps: Vec<CodeHeap>,
    /// By start address.
    blobs: BTreeMap<u64, Rc<Blob>>,
    retired: Vec<(u64, Rc<Blob>)>,
    unconfirmed: Vec<Rc<Blob>>,
    names: FxHashMap<u64, Rc<str>>,
    now: u64,
}

impl CodeCache {
    pub fn new(heaps: Vec<CodeHeap>) -> Self {
        Self { heaps, ..Self::default() }
    }

    #[inline]
    pub fn contains(&self, pc: u64) -> bool {
        self.heaps.iter().any(|heap| heap.extent.contains(&pc))
    }

    pub fn begin_batch(&mut self, now: u64) {
        self.now = now;
        self.retired.retain(|(since, _)| now.saturating_sub(*since) < RETIREMENT_NS);
        if self.blobs.len() > MAX_CACHED {
            for blob in std::mem::take(&mut self.blobs).values() {
                blob.retired.set(true);
            }
        }
    }

    fn read_blob(&mut self, layout: &Layout, memory: &dyn Memory, pc: u64) -> Option<Blob> {
        let heap = self.heaps.iter().find(|heap| heap.extent.contains(&pc))?;
        let block = heap.block_start(memory, pc)?;
        memory.unsigned(block.wrapping_add(layout.heap.block_used), 1).filter(|&used| used == 1)?;
        let fields = &layout.blob;
        let header = Struct::read(memory, block.wrapping_add(layout.heap.block_size), fields.header_size);
        let extent = header.address..header.address.checked_add(header.i32(fields.size)?.try_into().ok()?)?;
        let code_start =
            fields.code.address(&header).filter(|&start| extent.start <= start && (start..extent.end).contains(&pc))?;

        let name_address = header.u64(fields.name)?;
        let name = self.names.get(&name_address).cloned().or_else(|| memory.c_string(name_address).map(Rc::from))?;
        let kind = match &*name {
            "nmethod" | "native nmethod" => {
                self.names.insert(name_address, name);
                Kind::Compiled(Nmethod::read(layout, memory, &header)?)
            }
            "Interpreter" => Kind::Interpreter,
            _ => Kind::Stub(name),
        };
        let frame_bytes = header.i32(fields.frame_size)?.clamp(0, 1 << 24) * 8;
        Some(Blob { extent, code_start, frame_bytes, kind, retired: false.into(), confirmed_at: self.now.into() })
    }

    fn retire(&mut self, start: u64) {
        if let Some(blob) = self.blobs.remove(&start) {
            blob.retired.set(true);
            self.retired.push((self.now, blob));
        }
    }

    pub fn blob_at(&mut self, layout: &Layout, memory: &dyn Memory, pc: u64) -> Option<Rc<Blob>> {
        if let Some((_, blob)) = self.blobs.range(..=pc).next_back().filter(|(_, blob)| blob.extent.contains(&pc)) {
            return Some(blob.clone());
        }
        let Some(blob) = self.read_blob(layout, memory, pc).map(Rc::new) else {
            return self.retired.iter().rev().map(|(_, blob)| blob).find(|blob| blob.extent.contains(&pc)).cloned();
        };
        let extent = &blob.extent;
        while let Some((&old, _)) =
            self.blobs.range(..extent.end).next_back().filter(|(_, old)| old.extent.end > extent.start)
        {
            self.retire(old);
        }
        self.blobs.insert(extent.start, blob.clone());
        Some(blob)
    }

    /// Notes that a walk relies on `blob`.
    #[inline]
    pub fn rely_on(&mut self, blob: &Rc<Blob>) {
        if blob.confirmed_at.replace(self.now) != self.now && !blob.retired.get() {
            self.unconfirmed.push(blob.clone());
        }
    }

    /// A method that was there before a sample and is still there after it was there during it. Freeing a block only
    /// clears its used flag, and a new block may overwrite that, so both the flag and the compile id are checked.
    pub fn confirm(&mut self, layout: &Layout, memory: &dyn Memory) -> bool {
        if self.unconfirmed.is_empty() {
            return true;
        }
        let compile_id = |blob: Rc<Blob>| match &blob.kind {
            Kind::Compiled(nmethod) => Some((blob.extent.start, nmethod.compile_id)),
            _ => None,
        };
        let methods: Vec<_> = self.unconfirmed.drain(..).filter_map(compile_id).collect();
        let used_flag = layout.heap.block_used.wrapping_sub(layout.heap.block_size);
        let places =
            methods.iter().flat_map(|(start, _)| [used_flag, layout.blob.compile_id].map(|it| start.wrapping_add(it)));
        let words = memory.words(&places.collect::<Vec<_>>());
        let mut all_there = true;
        for (&(start, compile_id), words) in methods.iter().zip(words.chunks(2)) {
            // Nothing can be read once the process is gone, and then the cache is the best that there is.
            if let [Some(used), Some(id)] = *words
                && (used as u8 != 1 || id as i32 != compile_id)
            {
                self.retire(start);
                all_there = false;
            }
        }
        all_there
    }
}
