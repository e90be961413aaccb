//! Finds nodes by id. Loading does this once for each event, in a table far larger than the processor's caches,
//! so a look-up touches one cache line and can be announced ahead.

use std::hint::black_box;

use ascribe_model::Id;

use crate::forest::{Path, TOP};

/// So many slots stay in the cache, and their pages in the address translation buffer, until they are used.
pub(crate) const PREFETCHED: usize = 512;

/// Open addressing. A slot whose node is [`TOP`] is free.
pub(crate) struct NodeTable {
    slots: Vec<(Id, Path)>,
    used: usize,
}

impl Default for NodeTable {
    fn default() -> Self {
        Self { slots: vec![Default::default(); 1024], used: 0 }
    }
}

impl NodeTable {
    /// Pulls these ids' slots into the cache. Nothing here waits for a load, so the misses overlap.
    pub fn prefetch(&self, ids: impl Iterator<Item = Id>) {
        black_box(ids.fold(0, |sink, id| sink ^ self.slots[self.home(id)].1.node));
    }

    #[inline]
    pub fn get(&self, id: Id) -> Option<Path> {
        Some(self.slots[self.slot(id)].1).filter(|path| path.node != TOP)
    }

    #[inline]
    pub fn get_or_insert(&mut self, id: Id, make: impl FnOnce() -> Path) -> Path {
        if self.used * 2 >= self.slots.len() {
            self.grow();
        }
        let slot = self.slot(id);
        if self.slots[slot].1.node == TOP {
            self.slots[slot] = (id, make());
            self.used += 1;
        }
        self.slots[slot].1
    }

    /// From the hash's top bits, so that growing walks both tables in order.
    #[inline]
    fn home(&self, id: Id) -> usize {
        ((id.0 as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - self.slots.len().trailing_zeros())) as usize
    }

    /// The slot that holds `id`, or the free one that would.
    #[inline]
    fn slot(&self, id: Id) -> usize {
        let mut slot = self.home(id);
        while self.slots[slot].0 != id && self.slots[slot].1.node != TOP {
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        slot
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![Default::default(); self.slots.len() * 2];
        for (id, path) in std::mem::replace(&mut self.slots, larger) {
            if path.node != TOP {
                let slot = self.slot(id);
                self.slots[slot] = (id, path);
            }
        }
    }
}
