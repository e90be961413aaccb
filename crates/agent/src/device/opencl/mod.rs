//! Stands between the program and its OpenCL driver: as a layer of the loader, or inside the driver's own table.
//!
//! Handles, and pointers that are only passed on, are plain numbers here. No lock is held during a call of the driver,
//! which may call the program back.

mod commands;
mod driver;
mod hook;
mod layer;
mod memory;
mod pending;
mod programs;
mod queues;
mod transfers;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ascribe_wire::device::Operation;
use ascribe_wire::now;

use super::{Caller, is_recording, new_call};
use crate::entry::guarded;

type Handle = usize;

const SUCCESS: i32 = 0;
const INVALID_VALUE: i32 = -30;

/// Each wrapper's index in the dispatch table, and its address.
fn wrappers() -> impl Iterator<Item = (usize, usize)> {
    let modules = [commands::wrappers(), memory::wrappers(), programs::wrappers(), queues::wrappers()];
    modules.into_iter().flatten().chain(transfers::wrappers())
}

fn next_id() -> u64 {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    CALLS.fetch_add(1, Relaxed)
}

/// Sends a call that may take long before it is made, and returns its id.
fn announce(operation: impl FnOnce() -> Operation) -> Option<u64> {
    let send = |caller: Caller| {
        let (id, operation) = (next_id(), operation());
        caller.send(new_call(id, now(), operation)).then_some(id)
    };
    is_recording().then(|| Caller::with(|caller| guarded(|| send(caller))))??
}

/// Answers a query of the program as a driver would.
///
/// # Safety
/// `value` must be null or have room for `room` bytes.
unsafe fn answer(bytes: &[u8], room: usize, value: *mut u8, size: Option<&mut usize>) -> i32 {
    if !value.is_null() {
        if room < bytes.len() {
            return INVALID_VALUE;
        }
        // SAFETY: the caller's promise.
        unsafe { value.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }
    size.into_iter().for_each(|size| *size = bytes.len());
    SUCCESS
}
