//! Sends the heap's changes, and keeps those that come before there is a session.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use ascribe_wire::heap::Change;
use ascribe_wire::{Head, now};

use super::state;
use crate::session::{self, Session};

static IS_EARLY: AtomicBool = AtomicBool::new(true);
static EARLY: [OnceLock<(u64, Change)>; 1024] = [const { OnceLock::new() }; 1024];
/// It goes on counting past the end of [`EARLY`].
static EARLY_COUNT: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
pub fn is_early() -> bool {
    IS_EARLY.load(Relaxed)
}

fn send_in(session: &Session, head: &Head, numbers: &[u64], bytes: &[u8]) -> bool {
    if session.is_detaching() {
        state::stop();
        return false;
    }
    session.send_with(head, size_of_val(numbers) + bytes.len(), |encoder| {
        encoder.numbers(numbers);
        encoder.raw(bytes);
    })
}

/// Returns whether the recorder will get it.
pub fn send_with_bytes(head: &Head, numbers: &[u64], bytes: &[u8]) -> bool {
    !is_early() && session::with(|session| send_in(session, head, numbers, bytes)) == Some(true)
}

pub fn send(change: Change) {
    if !is_early() {
        let (head, numbers) = change.encode(now());
        send_with_bytes(&head, &numbers, &[]);
    } else if let Some(place) = EARLY.get(EARLY_COUNT.fetch_add(1, SeqCst)) {
        let _ = place.set((now(), change));
    }
}

pub fn count_lost() {
    session::with(|session| session.control().lost.fetch_add(1, Relaxed));
}

/// Sends what was kept.
pub fn open(session: &Session) {
    IS_EARLY.store(false, SeqCst);
    let count = EARLY_COUNT.swap(0, SeqCst);
    for (time, change) in EARLY.iter().take(count).filter_map(OnceLock::get) {
        let (head, numbers) = change.encode(*time);
        send_in(session, &head, &numbers, &[]);
    }
    session.control().lost.fetch_add(count.saturating_sub(EARLY.len()) as u64, Relaxed);
}
