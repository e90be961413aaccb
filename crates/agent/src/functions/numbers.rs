//! Functions' numbers in the arena, by their addresses.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use ascribe_wire::calls::{Arena, Names};

const SLOT_BITS: u32 = 20;
const NUMBER_BITS: u32 = Names::UNKNOWN_METHOD.ilog2() + 1;
const LONGEST_SEARCH: usize = 256;
const TAG_BITS: u32 = u64::BITS - NUMBER_BITS;

/// An address's tag above its number. Near addresses have near slots, so few pages become resident.
#[cfg_attr(target_arch = "x86_64", repr(align(4096)))]
#[cfg_attr(target_arch = "aarch64", repr(align(65536)))]
struct Slots([AtomicU64; 1 << SLOT_BITS]);

static SLOTS: Slots = Slots([const { AtomicU64::new(0) }; 1 << SLOT_BITS]);

static GENERATION: AtomicU32 = AtomicU32::new(0);

/// It changes whenever the numbers are forgotten.
#[inline(always)]
pub fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

/// An address's tag, and the slots in which it may be.
#[inline(always)]
fn search(address: usize) -> (u64, impl Iterator<Item = &'static AtomicU64>) {
    // No function with both hooks is as short as 16 bytes, and addresses have 48 bits at most.
    let tag = (address as u64 >> 4) & ((1 << TAG_BITS) - 1);
    let first = (tag as usize >> 2).wrapping_add((tag as usize >> (SLOT_BITS + 2)).wrapping_mul(0x9e37_79b9));
    (tag, (0..LONGEST_SEARCH).map(move |step| &SLOTS.0[first.wrapping_add(step) % SLOTS.0.len()]))
}

#[inline(always)]
fn number_in(word: u64, tag: u64) -> Option<u32> {
    (word >> NUMBER_BITS == tag).then_some(word as u32 & Names::UNKNOWN_METHOD)
}

#[inline(always)]
pub fn known(address: usize) -> Option<u32> {
    let (tag, slots) = search(address);
    slots.map(|slot| slot.load(Relaxed)).take_while(|&word| word != 0).find_map(|word| number_in(word, tag))
}

pub fn of(arena: &Arena, address: usize) -> u32 {
    let (tag, slots) = search(address);
    let filled = |slot: &AtomicU64| match slot.load(Relaxed) {
        0 => fill(slot, arena, address, tag),
        word => word,
    };
    slots.map(filled).find_map(|word| number_in(word, tag)).unwrap_or(Names::UNKNOWN_METHOD)
}

/// Returns what the slot holds afterwards, which may be another thread's entry.
fn fill(slot: &AtomicU64, arena: &Arena, address: usize, tag: u64) -> u64 {
    let word = tag << NUMBER_BITS | u64::from(arena.names().add_function(address));
    slot.compare_exchange(0, word, Relaxed, Relaxed).err().unwrap_or(word)
}

/// Each function gets a new number at its next call.
pub fn forget() {
    // SAFETY: the slots fill whole pages of zero-initialised memory, and every value of one is valid.
    unsafe { libc::madvise(SLOTS.0.as_ptr().cast_mut().cast(), size_of::<Slots>(), libc::MADV_DONTNEED) };
    GENERATION.fetch_add(1, Relaxed);
}
