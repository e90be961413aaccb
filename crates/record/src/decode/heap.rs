//! A native process's heap: the call paths of its sites, and its `alloc` and `live` events.

use std::sync::Arc;

use ascribe_attach::heap::Block;
use ascribe_data::{Heap, Holder};
use ascribe_linux::Pid;
use ascribe_model::{Id, Metric, Track, Unit, marker, metric};
use ascribe_native::{Failure, RawFrame};
use rustc_hash::FxHashMap;

use super::modules::Modules;
use super::process::Process;
use super::{Access, Code, Entry, Place, Trace, World};

#[derive(Default)]
pub(super) struct ProcessHeap {
    pub blocks: Heap,
    traces: FxHashMap<u16, Arc<Trace>>,
    /// Of the threads that have allocated, by the process's own ids. A leak may outlive its thread.
    tracks: FxHashMap<u32, Track>,
}

impl ProcessHeap {
    pub fn for_child(&mut self, time: u64) -> Self {
        Self { blocks: self.blocks.for_child(time), ..Self::default() }
    }
}

impl Process {
    /// None for a site whose record was lost, or that the shim had no room for.
    fn trace_of_site(&mut self, number: u16, modules: &mut Modules) -> Option<Arc<Trace>> {
        if let Some(known) = self.heap.traces.get(&number) {
            return Some(known.clone());
        }
        let site = self.heap.blocks.site(number)?.clone();
        let mut frame = |process: &Self, address: u64| {
            let (module, bias) = process.space.module_at(address, &mut modules.of(process.pid))?;
            Some(RawFrame::Native { module: module.id, address: address.wrapping_sub(*bias) })
        };
        let calls = || site.addresses.iter().map(|address| address.wrapping_sub(1));
        if calls().any(|call| frame(self, call).is_none()) {
            self.read_mappings();
        }
        let frames = calls().map(|address| frame(self, address).unwrap_or(RawFrame::Anonymous { address })).collect();
        let is_long = site.addresses.len() >= ascribe_attach::heap::MAX_PATH;
        let failure = (!site.is_whole).then_some(if is_long { Failure::Cut } else { Failure::NoUnwindInfo });
        let trace = Arc::new(Trace { pid: self.pid, frames, failure, ..Trace::default() });
        self.heap.traces.insert(number, trace.clone());
        Some(trace)
    }

    pub(super) fn place_of_block(&mut self, holder: Holder, modules: &mut Modules) -> Place {
        Place::Block { site: self.trace_of_site(holder.site, modules), holder }
    }

    fn entry_of_block(&mut self, time: u64, metric: Id, block: Block, modules: &mut Modules) -> Entry {
        let site = self.trace_of_site(block.site, modules);
        let code = site.clone().map_or(Code::Marker(marker::UNKNOWN), Code::Stack);
        let holder = Holder { site: block.site, is_mapping: false, offset: None, size: block.size };
        let access = Access { place: Some(Place::Block { site, holder }), ..Access::default() };
        Entry { access: Some(access.into()), ..Entry::sample(time, metric, block.weight, code) }
    }
}

impl World {
    /// Applies the heap's changes up to `until`, and reports the allocation samples among them.
    pub(super) fn replay_heap(&mut self, pid: Pid, until: u64) -> Option<()> {
        let blocks = &mut self.processes.get_mut(&pid)?.heap.blocks;
        blocks.advance(until);
        let (samples, began) = (std::mem::take(&mut blocks.samples), self.began.filter(|_| self.samples_allocation())?);
        let metric = Metric::new(metric::ALLOC, Unit::Bytes).id;
        for (time, block) in samples.into_iter().filter(|(time, _)| *time >= began) {
            let process = self.processes.get_mut(&pid)?;
            let entry = process.entry_of_block(time, metric, block, &mut self.tracer.modules);
            // What early constructors allocate comes without a thread.
            let tid = if block.tid == 0 { pid } else { process.outer_id(block.tid) };
            let track = self.thread(pid, tid, time).track.clone();
            self.processes.get_mut(&pid)?.heap.tracks.insert(block.tid, track);
            self.emit(pid, tid, entry);
        }
        Some(())
    }

    /// Reports as `live` what the process has not freed, when it or the recording ends.
    pub(super) fn close_heap(&mut self, pid: Pid, now: u64) -> Option<()> {
        self.replay_heap(pid, u64::MAX)?;
        let process = self.processes.get_mut(&pid)?;
        let ended = process.threads.get(&pid).and_then(|main| main.ended_at).unwrap_or(now);
        let (unfreed, metric): (Vec<_>, _) =
            (process.heap.blocks.unfreed().copied().collect(), Metric::new(metric::LIVE, Unit::Bytes).id);
        for block in unfreed {
            let process = self.processes.get_mut(&pid)?;
            if let Some(track) = process.heap.tracks.get(&block.tid).cloned() {
                let entry = process.entry_of_block(ended, metric, block, &mut self.tracer.modules);
                self.emit_on(track, entry);
            }
        }
        Some(())
    }
}
