//! Writes the shadow map, in which the recorder looks up small blocks. A freed block keeps its slots until they are
//! used again, since the recorder reads them some milliseconds after a sample.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU16};

use ascribe_wire::heap::LARGE;
use ascribe_wire::heap::shadow::{FIRST, GRANULE, LEAF_SPAN, LEAVES, RECORDED};

use super::reserve;
use crate::entry::guarded;

/// With room for a small block that starts in the last granule.
const LEAF_SLOTS: usize = (LEAF_SPAN + LARGE) / GRANULE;

static TABLE: AtomicPtr<AtomicPtr<AtomicU16>> = AtomicPtr::new(std::ptr::null_mut());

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

#[inline(always)]
fn slot(address: usize) -> Option<*mut AtomicU16> {
    #[cold]
    fn add_leaf(address: usize) -> Option<*mut AtomicU16> {
        let table = reserved(&TABLE, LEAVES).filter(|_| address / LEAF_SPAN < LEAVES)?;
        // SAFETY: the table has `LEAVES` entries, and is never unmapped.
        reserved(unsafe { &*table.add(address / LEAF_SPAN) }, LEAF_SLOTS)?;
        existing_slot(address)
    }

    existing_slot(address).or_else(|| guarded(|| add_leaf(address))?)
}

/// `size` is below [`LARGE`].
#[inline(always)]
pub fn fill(address: usize, size: usize, site: u16) {
    let Some(first) = slot(address).map(|slot| slot.cast::<u16>()) else { return };
    let (count, four) = (size.div_ceil(GRANULE).max(1), [site; 4]);
    // SAFETY: the leaf reaches `LARGE` bytes past its span, and these slots belong to the block, which is ours alone.
    unsafe {
        if count < 4 {
            first.add(count - 1).write(site);
            first.add(count / 2).write(site);
        } else {
            for quarter in 0..count / 4 {
                first.cast::<[u16; 4]>().add(quarter).write(four);
            }
            first.add(count - 4).cast::<[u16; 4]>().write(four);
        }
        first.write(site | FIRST);
    }
}

pub fn mark_recorded(address: usize) {
    // SAFETY: the slot lies in a leaf, which is never unmapped.
    slot(address).into_iter().for_each(|slot| unsafe { &*slot }.store(RECORDED, Relaxed));
}

#[inline(always)]
pub fn take_recorded(address: usize) -> bool {
    // SAFETY: the slot lies in a leaf, which is never unmapped.
    let slot = existing_slot(address).map(|slot| unsafe { &*slot });
    slot.filter(|slot| slot.load(Relaxed) == RECORDED).map(|slot| slot.store(0, Relaxed)).is_some()
}
