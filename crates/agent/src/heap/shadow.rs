//! Writes the shadow map, in which the recorder looks up small blocks. A freed block keeps its slots until they are
//! used again, since the recorder reads them some milliseconds after a sample.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU16};

use ascribe_wire::heap::LARGE;
use ascribe_wire::heap::shadow::{FIRST, GRANULE, LEAF_SPAN, LEAVES, RECORDED};

use super::sender;
use crate::entry::guarded;

/// With room for a small block that starts in the last granule.
const LEAF_SLOTS: usize = (LEAF_SPAN + LARGE) / GRANULE;

static TABLE: AtomicPtr<AtomicPtr<AtomicU16>> = AtomicPtr::new(std::ptr::null_mut());

/// Zeroed memory that takes room only where it is written. Null if there is none.
fn reserve(bytes: usize) -> *mut u8 {
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE);
    // SAFETY: the kernel picks a free address. The raw call passes by the hook on `mmap`.
    let address = unsafe { libc::syscall(libc::SYS_mmap, 0usize, bytes, access, flags, -1, 0usize) };
    if address == -1 {
        sender::count_lost();
        return std::ptr::null_mut();
    }
    // SAFETY: the advice covers only the new mapping, which is sparse.
    unsafe { libc::madvise(address as *mut _, bytes, libc::MADV_NOHUGEPAGE) };
    address as *mut u8
}

/// What `place` points to: `count` zeroed elements, which are reserved at the first call.
pub fn reserved<T>(place: &AtomicPtr<T>, count: usize) -> Option<*mut T> {
    if place.load(Acquire).is_null() {
        // The loser of a race leaks memory that it never touched.
        let _ = place.compare_exchange(std::ptr::null_mut(), reserve(count * size_of::<T>()).cast(), AcqRel, Acquire);
    }
    Some(place.load(Acquire)).filter(|start| !start.is_null())
}

pub fn table_address() -> u64 {
    reserved(&TABLE, LEAVES).map_or(0, |table| table as u64)
}

#[inline(always)]
fn existing_slot(address: usize) -> Option<*mut AtomicU16> {
    let table = Some(TABLE.load(Acquire)).filter(|table| !table.is_null() && address / LEAF_SPAN < LEAVES)?;
    // SAFETY: the table has `LEAVES` entries, and is never unmapped.
    let leaf = unsafe { &*table.add(address / LEAF_SPAN) }.load(Acquire);
    (!leaf.is_null()).then(|| leaf.wrapping_add(address % LEAF_SPAN / GRANULE))
}

fn slot(address: usize) -> Option<*mut AtomicU16> {
    let add_leaf = || {
        let table = reserved(&TABLE, LEAVES).filter(|_| address / LEAF_SPAN < LEAVES)?;
        // SAFETY: the table has `LEAVES` entries, and is never unmapped.
        reserved(unsafe { &*table.add(address / LEAF_SPAN) }, LEAF_SLOTS)?;
        existing_slot(address)
    };
    existing_slot(address).or_else(|| guarded(add_leaf)?)
}

#[inline(never)]
fn fill_any(address: usize, count: usize, site: u16) {
    let Some(first) = slot(address) else { return };
    // SAFETY: the leaf reaches `LARGE` bytes past its span, and these slots belong to the block, which is ours alone.
    let slots = unsafe { std::slice::from_raw_parts_mut(first.cast::<u16>(), count) };
    slots.fill(site);
    slots[0] = site | FIRST;
}

/// `size` is below [`LARGE`].
#[inline(always)]
pub fn fill(address: usize, size: usize, site: u16) {
    let last = size.saturating_sub(1) / GRANULE;
    let Some(first) = existing_slot(address).filter(|_| last < 8).map(|slot| slot.cast::<u16>()) else {
        return fill_any(address, last + 1, site);
    };
    // SAFETY: as in `fill_any`. The writes overlap, and none goes past the `last` slot.
    unsafe {
        if last < 3 {
            first.add(last).write(site);
            first.add(last / 2).write(site);
        } else {
            first.cast::<[u16; 4]>().write([site; 4]);
            first.add(last - 3).cast::<[u16; 4]>().write([site; 4]);
        }
        first.write(site | FIRST);
    }
}

pub fn mark_recorded(address: usize) {
    if let Some(slot) = slot(address) {
        // SAFETY: the slot lies in a leaf, which is never unmapped.
        unsafe { &*slot }.store(RECORDED, Relaxed);
    }
}

#[inline(always)]
fn recorded_slot(address: usize) -> Option<&'static AtomicU16> {
    // SAFETY: the slot lies in a leaf, which is never unmapped.
    existing_slot(address).map(|slot| unsafe { &*slot }).filter(|slot| slot.load(Relaxed) == RECORDED)
}

#[inline(always)]
pub fn is_recorded(address: usize) -> bool {
    recorded_slot(address).is_some()
}

pub fn take_recorded(address: usize) -> bool {
    let Some(slot) = recorded_slot(address) else { return false };
    slot.store(0, Relaxed);
    true
}
