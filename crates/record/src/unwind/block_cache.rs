//! Saves system calls where a runtime's structures are read in many small pieces that lie close together.
//!
//! Any read comes after the samples that it serves, so an earlier read of the same batch is as good as a new one.

use std::cell::RefCell;

use ascribe_native::Memory;

use crate::memory::LiveMemory;

/// It divides a page, so a block is readable either whole or not at all.
const BLOCK: usize = 1024;
const SLOTS: usize = 256;

pub struct BlockCache(RefCell<Blocks>);

struct Blocks {
    /// The thread that each slot's block was read through, and its address.
    keys: [Option<(u32, u64)>; SLOTS],
    bytes: Vec<[u8; BLOCK]>,
}

impl BlockCache {
    pub fn new() -> Self {
        Self(RefCell::new(Blocks { keys: [None; SLOTS], bytes: vec![[0; BLOCK]; SLOTS] }))
    }

    pub fn clear(&mut self) {
        self.0.get_mut().keys.fill(None);
    }

    pub fn over(&self, memory: LiveMemory) -> CachedMemory<'_> {
        CachedMemory { cache: self, memory }
    }
}

pub struct CachedMemory<'a> {
    cache: &'a BlockCache,
    memory: LiveMemory,
}

impl Memory for CachedMemory<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let offset = address as usize % BLOCK;
        if offset + buffer.len() > BLOCK {
            return self.memory.read(address, buffer);
        }
        let start = address - offset as u64;
        let key = Some((self.memory.0.thread(), start));
        let slot = address as usize / BLOCK % SLOTS;
        let Blocks { keys, bytes } = &mut *self.cache.0.borrow_mut();
        if keys[slot] != key {
            keys[slot] = None;
            if self.memory.read(start, &mut bytes[slot]) < BLOCK {
                return 0;
            }
            keys[slot] = key;
        }
        buffer.copy_from_slice(&bytes[slot][offset..offset + buffer.len()]);
        buffer.len()
    }
}

#[cfg(test)]
mod tests {
    use ascribe_linux::memory::ProcessMemory;

    use super::*;

    #[test]
    fn it_reads_what_was_there_until_it_is_cleared() {
        let mut values = vec![7u64; BLOCK];
        let address = values.as_ptr() as u64;
        let (mut cache, memory) = (BlockCache::new(), LiveMemory(ProcessMemory::new(std::process::id())));
        assert_eq!([cache.over(memory).u64(address), cache.over(memory).u64(8)], [Some(7), None]);
        std::hint::black_box(&mut values).fill(9);
        std::hint::black_box(&values);
        assert_eq!(cache.over(memory).u64(address), Some(7));
        assert_eq!(cache.over(memory).up_to(address, 2 * BLOCK)[0], 9);
        cache.clear();
        assert_eq!(cache.over(memory).u64(address), Some(9));
    }
}
