//! Numbers the program's calls.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ascribe_wire::device::Operation;
use ascribe_wire::now;

use crate::device::sender::{is_recording, new_call};
use crate::device::stack::Caller;
use crate::entry::guarded;

pub fn next_id() -> u64 {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    CALLS.fetch_add(1, Relaxed)
}

/// Sends a call that may take long before it is made, and returns its id.
pub fn announce(operation: impl FnOnce() -> Operation) -> Option<u64> {
    let send = |caller: Caller| {
        let (id, operation) = (next_id(), operation());
        caller.send(new_call(id, now(), operation)).then_some(id)
    };
    if !is_recording() {
        return None;
    }
    Caller::with(|caller| guarded(|| send(caller)))?
}
