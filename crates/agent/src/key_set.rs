//! A set of numbers for code that may neither lock nor allocate. Most questions are about a number that is not in it.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU8, AtomicU64};

use crate::random;

const BUCKET_BITS: u32 = 15;
const BUCKETS: usize = 1 << BUCKET_BITS;

/// It starts as zeros, so a page takes memory only once it is used. Zero is no key.
pub struct KeySet {
    /// How many keys each bucket has. Unlike the buckets, this stays in the processor's cache.
    counts: [AtomicU8; BUCKETS],
    buckets: [[AtomicU64; 8]; BUCKETS],
}

#[inline(always)]
fn bucket_of(key: u64) -> usize {
    (random::mix(key) >> (64 - BUCKET_BITS)) as usize
}

impl KeySet {
    pub const fn new() -> Self {
        Self {
            counts: [const { AtomicU8::new(0) }; BUCKETS],
            buckets: [const { [const { AtomicU64::new(0) }; 8] }; BUCKETS],
        }
    }

    /// False if there is no room.
    pub fn insert(&self, key: u64) -> bool {
        self.remove(key);
        let bucket = bucket_of(key);
        let has_room = self.buckets[bucket].iter().any(|slot| slot.compare_exchange(0, key, AcqRel, Relaxed).is_ok());
        self.counts[bucket].fetch_add(has_room.into(), AcqRel);
        has_room
    }

    /// Returns whether it was there.
    #[inline(always)]
    pub fn remove(&self, key: u64) -> bool {
        let bucket = bucket_of(key);
        if self.counts[bucket].load(Acquire) == 0 || key == 0 {
            return false;
        }
        let takes =
            |slot: &AtomicU64| slot.load(Relaxed) == key && slot.compare_exchange(key, 0, AcqRel, Relaxed).is_ok();
        let was_there = self.buckets[bucket].iter().any(takes);
        if was_there {
            self.counts[bucket].fetch_sub(1, AcqRel);
        }
        was_there
    }

    pub fn clear(&self) {
        for (bucket, _) in self.buckets.iter().zip(&self.counts).filter(|(_, count)| count.load(Acquire) > 0) {
            for slot in bucket {
                self.remove(slot.load(Relaxed));
            }
        }
    }
}
