//! What is recorded of each block and each mapping.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use ascribe_wire::heap::{Block, Change, LARGE};

use super::state::{ACTIVE_OFFSET, FOLLOWS_ALL, INTERVAL, is_on};
use super::thread::{self, Thread};
use super::{sender, shadow, sites};
use crate::arch::Caller;
use crate::entry::guarded;
use crate::{memory, random};

/// Counts a small block that is no sample and whose site is at hand, and returns that site, or zero if it needs none.
#[inline(always)]
pub fn usual_site(size: usize) -> Option<(&'static Thread, u16)> {
    let offset = Some(ACTIVE_OFFSET.load(Acquire)).filter(|&offset| offset != 0 && size < LARGE)?;
    // SAFETY: it is the shim's offset, and the result does not outlive the program's call.
    let thread = unsafe { thread::at(offset) };
    let countdown =
        Some(thread.countdown.get().wrapping_sub(size as i64)).filter(|&left| left >= 0 && !thread.is_inside.get())?;
    let site = if FOLLOWS_ALL.load(Relaxed) { sites::recent(thread, thread.caller.get())? } else { 0 };
    thread.countdown.set(countdown);
    Some((thread, site))
}

#[inline(always)]
pub fn allocated(thread: &Thread, caller: Caller, address: usize, size: usize) {
    let countdown = thread.countdown.get().wrapping_sub(size as i64);
    thread.countdown.set(countdown);
    if size >= LARGE || countdown < 0 {
        record_block(thread, caller, address, size);
    } else if FOLLOWS_ALL.load(Relaxed) {
        shadow::fill(address, size, sites::of(thread, caller, false));
    }
}

/// The bytes that a block stands for, or zero if it is no sample.
fn weigh(thread: &Thread, size: usize) -> u64 {
    if thread.countdown.get() >= 0 && !sender::is_early() {
        return 0;
    }
    let interval = INTERVAL.load(Relaxed);
    if interval == 0 {
        thread.countdown.set(i64::MAX);
        return if sender::is_early() && size >= LARGE { size as u64 } else { 0 };
    }
    // A new thread's countdown is a zero that nobody drew.
    let is_sample = thread.has_drawn.replace(true) || random::distance(interval) < size as u64;
    thread.countdown.set(random::distance(interval) as i64);
    if is_sample { random::weight(size as f64, interval as f64) } else { 0 }
}

#[inline(never)]
fn record_block(thread: &Thread, caller: Caller, address: usize, size: usize) {
    guarded(|| {
        let weight = weigh(thread, size);
        if weight == 0 && !FOLLOWS_ALL.load(Relaxed) {
            return;
        }
        let is_recorded = size >= LARGE || weight != 0;
        let site = if is_recorded {
            sites::of_recorded(thread, caller, size, weight != 0)
        } else {
            sites::of(thread, caller, false)
        };
        if size < LARGE && FOLLOWS_ALL.load(Relaxed) {
            shadow::fill(address, size, site);
        }
        if is_recorded {
            let tid = if weight == 0 { 0 } else { memory::thread_id() as u32 };
            let block = Block { address: address as u64, size: size as u64, site, is_mapping: false, weight, tid };
            shadow::mark_recorded(address);
            sender::send(Change::Allocated(block));
        }
    });
}

#[inline(always)]
pub fn freeing(address: usize) {
    #[inline(never)]
    fn record(address: usize) {
        guarded(|| sender::send(Change::Freed { address: address as u64 }));
    }

    if shadow::take_recorded(address) {
        record(address);
    }
}

pub fn mapped(thread: &Thread, caller: Caller, address: usize, size: usize) {
    if FOLLOWS_ALL.load(Relaxed) {
        guarded(|| {
            let (address, size, site) = (address as u64, size as u64, sites::of(thread, caller, true));
            sender::send(Change::Allocated(Block { address, size, site, is_mapping: true, weight: 0, tid: 0 }));
        });
    }
}

pub fn unmapping(address: usize, size: usize) {
    if is_on() && FOLLOWS_ALL.load(Relaxed) {
        guarded(|| sender::send(Change::Unmapped { address: address as u64, size: size as u64 }));
    }
}
