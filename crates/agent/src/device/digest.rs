//! Hashes the bytes that are copied, to find those that are copied in vain.
//!
//! Hashing is about as slow as the copy itself, so it has a budget.

use std::sync::Mutex;

use ascribe_wire::{NoteCode, now};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::sender::note;
use crate::entry::lock;
use crate::memory;

/// Hashing this much costs less than the call that copies it.
const ALWAYS_BYTES: usize = 4 << 10;
const RESERVE_BYTES: u64 = 1 << 30;
/// 250 MB/s, which is about 2% of a core.
const NANOSECONDS_PER_BYTE: u64 = 4;
const PIECE_BYTES: usize = 64 << 10;

fn can_afford(bytes: usize) -> bool {
    /// When the reserve will be full again.
    static FULL_AT: Mutex<u64> = Mutex::new(0);
    if bytes <= ALWAYS_BYTES {
        return true;
    }
    let (mut full_at, now) = (lock(&FULL_AT), now());
    let later = full_at.max(now) + bytes as u64 * NANOSECONDS_PER_BYTE;
    let is_affordable = later - now <= RESERVE_BYTES * NANOSECONDS_PER_BYTE;
    if is_affordable {
        *full_at = later;
    } else {
        let message = "too much was copied to compare it all, so more uploads may be needless than the findings say";
        note(NoteCode::UploadsUnchecked, message);
    }
    is_affordable
}

/// # Safety
/// `bytes` from `address` on must be readable.
pub unsafe fn of_readable(address: usize, bytes: usize) -> Option<u64> {
    // SAFETY: the caller's promise.
    (address != 0 && can_afford(bytes)).then(|| xxh3_64(unsafe { std::slice::from_raw_parts(address as _, bytes) }))
}

/// The same for memory that may have been freed.
pub fn of_unchecked(address: usize, bytes: usize) -> Option<u64> {
    if !can_afford(bytes) {
        return None;
    }
    let (mut hasher, mut buffer) = (Xxh3Default::new(), vec![0; bytes.min(PIECE_BYTES)]);
    for offset in (0..bytes).step_by(PIECE_BYTES) {
        let piece = &mut buffer[..PIECE_BYTES.min(bytes - offset)];
        if memory::copy(address + offset, piece) != piece.len() {
            return None;
        }
        hasher.update(piece);
    }
    Some(hasher.digest())
}
