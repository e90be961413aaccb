//! Replays what the shim says of one process's heap, in step with its samples.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use ascribe_native::Memory;
use ascribe_wire::heap::shadow::{FIRST, GRANULE, LEAF_SPAN, LEAVES, RECORDED};
use ascribe_wire::heap::{Block, Change, HeapRecord, LARGE};
use rustc_hash::{FxHashMap, FxHashSet};

/// A call path that allocates.
#[derive(Debug, PartialEq, Eq)]
pub struct Site {
    /// Return addresses, innermost first.
    pub addresses: Vec<u64>,
    pub is_whole: bool,
}

/// The block that holds an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holder {
    pub site: u16,
    pub is_mapping: bool,
    /// None for a small block whose start has been overwritten.
    pub offset: Option<u64>,
    /// Of a small block, rounded up to the shadow map's granule.
    pub size: u64,
    /// Its site had released at least as much, so it could have kept that.
    pub is_repeat: bool,
}

/// Of one site's blocks that have records, in bytes.
#[derive(Clone, Copy, Default)]
struct Usage {
    live: u64,
    peak: u64,
}

#[derive(Default)]
pub struct Heap {
    shadow: u64,
    leaves: FxHashMap<u64, u64>,
    sites: FxHashMap<u16, Arc<Site>>,
    /// By address. No two overlap.
    blocks: BTreeMap<u64, Block>,
    usage: FxHashMap<u16, Usage>,
    /// The addresses of the blocks that are [`Holder::is_repeat`].
    repeats: FxHashSet<u64>,
    /// By how much each site's peak has risen, and its latest block, until the caller takes them.
    pub risen_peaks: FxHashMap<u16, (u64, Block)>,
    pending: VecDeque<(u64, Change)>,
    is_unsorted: bool,
    /// Allocation samples with their times, until the caller takes them.
    pub samples: Vec<(u64, Block)>,
    /// Those of them that have been freed, likewise.
    pub freed_samples: Vec<Block>,
}

impl Heap {
    /// Whether the shim runs in the process.
    pub fn is_followed(&self) -> bool {
        self.shadow != 0
    }

    /// What a child has that was forked at `time`. It has allocated none of it itself.
    pub fn for_child(&mut self, time: u64) -> Self {
        self.advance(time);
        let blocks = self.blocks.iter().map(|(&address, &block)| (address, Block { weight: 0, ..block })).collect();
        Self { shadow: self.shadow, sites: self.sites.clone(), blocks, ..Self::default() }
    }

    pub fn take_in(&mut self, record: HeapRecord) {
        match record {
            HeapRecord::Begin { shadow } => self.shadow = shadow,
            HeapRecord::Site { site, is_whole, addresses, .. } => {
                self.sites.insert(site, Arc::new(Site { addresses, is_whole }));
            }
            HeapRecord::Change { time, change } => {
                self.is_unsorted |= self.pending.back().is_some_and(|(last, _)| *last > time);
                self.pending.push_back((time, change));
            }
        }
    }

    /// Applies what happened up to `time`.
    pub fn advance(&mut self, time: u64) {
        if std::mem::take(&mut self.is_unsorted) {
            self.pending.make_contiguous().sort_by_key(|(time, _)| *time);
        }
        while let Some(&(at, change)) = self.pending.front().filter(|(at, _)| *at <= time) {
            self.pending.pop_front();
            match change {
                Change::Allocated(block) => {
                    self.clear(block.address, block.size);
                    self.insert(block);
                    self.samples.extend((block.weight != 0).then_some((at, block)));
                }
                Change::Freed { address } => self.remove(address),
                Change::Unmapped { address, size } => self.clear(address, size),
            }
        }
    }

    fn insert(&mut self, block: Block) {
        self.blocks.insert(block.address, block);
        if block.size < LARGE as u64 {
            return;
        }
        let usage = self.usage.entry(block.site).or_default();
        usage.live = usage.live.saturating_add(block.size);
        let rise = usage.live.saturating_sub(usage.peak);
        usage.peak += rise;
        if rise == 0 {
            self.repeats.insert(block.address);
        } else if !block.is_mapping {
            let earlier = self.risen_peaks.get(&block.site).map_or(0, |(bytes, _)| *bytes);
            self.risen_peaks.insert(block.site, (earlier + rise, block));
        }
    }

    fn remove(&mut self, address: u64) {
        let Some(block) = self.blocks.remove(&address) else { return };
        self.repeats.remove(&address);
        if let Some(usage) = self.usage.get_mut(&block.site).filter(|_| block.size >= LARGE as u64) {
            usage.live = usage.live.saturating_sub(block.size);
        }
        if block.weight != 0 && !block.is_mapping {
            self.freed_samples.push(block);
        }
    }

    /// A mapping keeps what lies outside the range. An overlapped block was freed, and the record of that was lost.
    fn clear(&mut self, address: u64, size: u64) {
        let (end, end_of) = (address.saturating_add(size), |block: &Block| block.address.saturating_add(block.size));
        while let Some((_, &old)) = self.blocks.range(..end).next_back().filter(|(_, old)| end_of(old) > address) {
            self.remove(old.address);
            for kept in
                [old.address..address, end..end_of(&old)].into_iter().filter(|it| old.is_mapping && !it.is_empty())
            {
                self.insert(Block { address: kept.start, size: kept.end - kept.start, ..old });
                self.repeats.remove(&kept.start);
            }
        }
    }

    pub fn site(&self, site: u16) -> Option<&Arc<Site>> {
        self.sites.get(&site)
    }

    /// Among the blocks that have records, as of the last [`Self::advance`].
    pub fn recorded(&self, address: u64) -> Option<Holder> {
        let (_, block) = self.blocks.range(..=address).next_back()?;
        let offset = Some(address - block.address).filter(|&offset| offset < block.size)?;
        let is_repeat = self.repeats.contains(&block.address);
        Some(Holder {
            site: block.site,
            is_mapping: block.is_mapping,
            offset: Some(offset),
            size: block.size,
            is_repeat,
        })
    }

    /// Among the small blocks, as of now.
    pub fn small(&mut self, address: u64, memory: &dyn Memory) -> Option<Holder> {
        const REACH: usize = LARGE / GRANULE;
        let number = Some(address / LEAF_SPAN as u64).filter(|&it| self.is_followed() && it < LEAVES as u64)?;
        let leaf =
            self.leaves.get(&number).copied().or_else(|| memory.pointer(self.shadow.wrapping_add(number * 8)))?;
        self.leaves.insert(number, leaf);

        let index = address as usize % LEAF_SPAN / GRANULE;
        let own = index.min(REACH);
        let bytes = memory.bytes(leaf.wrapping_add(2 * (index - own) as u64), 2 * (own + REACH))?;
        let slots: Vec<u16> = bytes.as_chunks().0.iter().map(|slot| u16::from_le_bytes(*slot)).collect();
        let site = Some(slots[own] & !FIRST).filter(|&site| site != 0 && slots[own] != RECORDED)?;
        let before = slots[..=own].iter().rev().take_while(|&&slot| slot == site).count();
        let after = slots[own + 1..].iter().take_while(|&&slot| slot == site).count();
        let has_start = own.checked_sub(before).is_some_and(|first| slots[first] == site | FIRST);
        let offset = has_start.then(|| (before * GRANULE) as u64 + address % GRANULE as u64);
        Some(Holder {
            site,
            is_mapping: false,
            offset,
            size: ((before + 1 + after) * GRANULE) as u64,
            is_repeat: false,
        })
    }
}

#[cfg(test)]
mod tests {
    use ascribe_native::Snapshot;

    use super::*;

    fn allocated(time: u64, address: u64, size: u64, site: u16, is_mapping: bool) -> HeapRecord {
        let block = Block { address, size, site, is_mapping, weight: size, tid: 1 };
        HeapRecord::Change { time, change: Change::Allocated(block) }
    }

    #[test]
    fn an_address_goes_to_whoever_held_it_at_the_time() {
        let mut heap = Heap::default();
        heap.take_in(allocated(10, 1000, 100, 1, false));
        // Another thread's record overtook the release.
        heap.take_in(allocated(30, 1000, 50, 2, false));
        heap.take_in(HeapRecord::Change { time: 20, change: Change::Freed { address: 1000 } });
        let sites = [5, 15, 25, 35].map(|time| {
            heap.advance(time);
            heap.recorded(1040).map(|holder| holder.site)
        });
        assert_eq!(sites, [None, Some(1), None, Some(2)]);
        assert_eq!((heap.samples.len(), heap.freed_samples.len()), (2, 1));
        let mut child = heap.for_child(40);
        child.take_in(HeapRecord::Change { time: 50, change: Change::Freed { address: 1000 } });
        child.advance(50);
        assert_eq!(child.freed_samples, []);
    }

    #[test]
    fn a_site_has_its_peak_and_a_block_within_that_is_a_repeat() {
        let (mut heap, size) = (Heap::default(), LARGE as u64);
        heap.take_in(allocated(1, size, size, 1, false));
        heap.take_in(allocated(2, 2 * size, size, 1, false));
        heap.take_in(HeapRecord::Change { time: 3, change: Change::Freed { address: size } });
        heap.take_in(allocated(4, 3 * size, size, 1, false));
        heap.advance(4);
        assert_eq!([2, 3].map(|nth| heap.recorded(nth * size).unwrap().is_repeat), [false, true]);
        assert_eq!(heap.risen_peaks[&1].0, 2 * size);
    }

    #[test]
    fn a_mapping_survives_a_hole() {
        let mut heap = Heap::default();
        heap.take_in(allocated(1, 1000, 300, 1, true));
        heap.take_in(HeapRecord::Change { time: 2, change: Change::Unmapped { address: 1100, size: 100 } });
        heap.advance(2);
        assert_eq!([1099, 1100, 1200].map(|address| heap.recorded(address).is_some()), [true, false, true]);
    }

    #[test]
    fn a_small_block_has_its_site_start_and_size() {
        let (mut heap, mut memory) = (Heap::default(), Snapshot::default());
        heap.take_in(HeapRecord::Begin { shadow: 8 });
        memory.insert(8, &4096u64.to_le_bytes());
        memory.insert(4096, &[0; 2048]);
        memory.insert(4096, &[7 | FIRST, 7, 7, 7 | FIRST, 9, RECORDED].map(u16::to_le_bytes).concat());
        let found =
            [20, 48, 64, 80, 96].map(|address| heap.small(address, &memory).map(|it| (it.site, it.offset, it.size)));
        assert_eq!(found, [Some((7, Some(20), 48)), Some((7, Some(0), 16)), Some((9, None, 32)), None, None]);
    }
}
