//! The samples among a native heap's blocks.

use std::sync::Arc;

use ascribe_attach::heap::Block;
use ascribe_data::Holder;
use ascribe_model::{Id, Track, marker};
use rustc_hash::FxHashMap;

use crate::process::{Event, ProcessKey, ProcessSnapshot, ProcessTable};
use crate::sink::{Access, Code, Entry, Place, Sink};
use crate::sources::heap::{Heaps, ProcessHeap};
use crate::sources::levels::{Level, Levels};
use crate::unwind::WalkerSetup;

pub struct NativeAllocations {
    allocated: Id,
    live: Id,
    heaps: Heaps,
    /// Of the threads that have allocated, by the process's own ids. A leak may outlive its thread.
    tracks: FxHashMap<ProcessKey, FxHashMap<u32, Arc<Track>>>,
    /// By thread, site and size.
    levels: FxHashMap<ProcessKey, Levels<(u32, u16, u64)>>,
    sampled_since: Option<u64>,
}

fn entry(time: u64, metric: Id, block: Block, heap: &mut ProcessHeap, process: &ProcessSnapshot) -> Entry {
    let site = heap.trace_of_site(block.site, process);
    let code = site.clone().map_or(Code::Marker(marker::UNKNOWN), Code::Stack);
    let holder = Holder { site: block.site, is_mapping: false, offset: None, size: block.size, is_repeat: false };
    let access = Access { place: Some(Place::Block { site, holder }), ..Access::default() };
    Entry { access: Some(access.into()), ..Entry::sample(time, metric, block.weight, code) }
}

impl NativeAllocations {
    pub fn new(allocated: Id, live: Id, walker: WalkerSetup) -> Self {
        Self {
            allocated,
            live,
            heaps: Heaps::new(walker),
            tracks: FxHashMap::default(),
            levels: FxHashMap::default(),
            sampled_since: None,
        }
    }

    /// Applies the heap's changes up to `until`, and reports the samples among them.
    fn advance(&mut self, until: u64, process: &ProcessSnapshot, sink: &mut Sink) {
        let (Some(heap), Some(tracks)) = (self.heaps.by_process.get_mut(&process.key), self.tracks.get(&process.key))
        else {
            return;
        };
        heap.blocks.advance(until);
        let (levels, key_of) = (self.levels.entry(process.key).or_default(), |it: &Block| (it.tid, it.site, it.size));
        for (time, block) in std::mem::take(&mut heap.blocks.samples) {
            let Some(track) = tracks.get(&block.tid) else { continue };
            let new = || Level::new(track.clone(), entry(time, self.live, block, heap, process));
            levels.get_or_insert(key_of(&block), new).add(block.weight);
            if self.sampled_since.is_some_and(|since| time >= since) {
                sink.emit(track, entry(time, self.allocated, block, heap, process));
            }
        }
        for block in heap.blocks.freed_samples.drain(..) {
            if let Some(amount) = levels.get(&key_of(&block)) {
                amount.remove(block.weight);
            }
        }
    }

    pub fn report(&mut self, time: u64, sink: &mut Sink) {
        for (&process, levels) in &mut self.levels {
            levels.report(time, process, sink);
        }
    }

    fn close(&mut self, time: u64, process: &ProcessSnapshot, sink: &mut Sink) {
        self.advance(u64::MAX, process, sink);
        self.heaps.by_process.remove(&process.key);
        self.tracks.remove(&process.key);
        if let Some(mut levels) = self.levels.remove(&process.key).filter(|_| self.sampled_since.is_some()) {
            levels.report(time, process.key, sink);
        }
    }

    pub fn on_event(&mut self, time: u64, event: &Event, process: &ProcessSnapshot, sink: &mut Sink) {
        self.heaps.apply(time, event, process, sink);
        match event {
            Event::Heap { tracks, sampled_since, .. } => {
                self.sampled_since = *sampled_since;
                self.tracks.entry(process.key).or_default().extend(tracks.iter().cloned());
                self.advance(time, process, sink);
            }
            Event::Ended => self.close(time, process, sink),
            _ => {}
        }
    }

    pub fn poll(&mut self, processes: &ProcessTable, sink: &mut Sink) {
        self.sampled_since = processes.began;
        self.heaps.by_process.retain(|&key, _| processes.by_key(key).is_some());
        self.tracks.retain(|&key, _| processes.by_key(key).is_some());
        self.levels.retain(|&key, _| processes.by_key(key).is_some());
        for process in processes.iter() {
            self.advance(processes.until, &process.snapshot, sink);
        }
    }
}
