//! Functions' numbers in the arena, by their addresses.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ascribe_wire::calls::{Arena, Names};

const SLOT_BITS: u32 = 20;
const NUMBER_BITS: u32 = Names::UNKNOWN_METHOD.ilog2() + 1;
const LONGEST_SEARCH: usize = 256;
/// The bits of an address that tell it from the others whose search can reach the same slot.
const TAG_BITS: u32 = u64::BITS - NUMBER_BITS;

/// An address's tag above its number. Near addresses have near slots, so few pages become resident.
static SLOTS: [AtomicU64; 1 << SLOT_BITS] = [const { AtomicU64::new(0) }; 1 << SLOT_BITS];

#[inline(always)]
pub fn of(arena: &Arena, address: usize) -> u32 {
    // No function with both hooks is as short as 16 bytes, and addresses have 47 bits.
    let tag = (address as u64 >> 4) & ((1 << TAG_BITS) - 1);
    let first = (tag as usize >> 2).wrapping_add((tag as usize >> (SLOT_BITS + 2)).wrapping_mul(0x9e37_79b9));
    for step in 0..LONGEST_SEARCH {
        let slot = &SLOTS[first.wrapping_add(step) % SLOTS.len()];
        let word =
            Some(slot.load(Relaxed)).filter(|&word| word != 0).unwrap_or_else(|| fill(slot, arena, address, tag));
        if word >> NUMBER_BITS == tag {
            return word as u32 & Names::UNKNOWN_METHOD;
        }
    }
    Names::UNKNOWN_METHOD
}

/// Returns what the slot holds afterwards, which may be another thread's entry.
#[cold]
fn fill(slot: &AtomicU64, arena: &Arena, address: usize, tag: u64) -> u64 {
    let word = tag << NUMBER_BITS | u64::from(arena.names().add_function(address));
    slot.compare_exchange(0, word, Relaxed, Relaxed).err().unwrap_or(word)
}

/// Each function gets a new number at its next call.
pub fn forget() {
    SLOTS.iter().filter(|slot| slot.load(Relaxed) != 0).for_each(|slot| slot.store(0, Relaxed));
}
