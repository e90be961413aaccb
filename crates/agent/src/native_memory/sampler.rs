//! What is recorded of a block or a mapping. It runs inside `malloc`, so it neither allocates nor takes a lock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use ascribe_wire::{Head, Kind, native};

use crate::arch;
use crate::capture::Snapshot;
use crate::entry::guarded;
use crate::key_set::KeySet;
use crate::{random, session};

const COUNTDOWN_BITS: u32 = 8;

#[repr(align(64))]
struct Countdown(AtomicI64);

/// The mean bytes between samples, or zero.
static INTERVAL: AtomicU64 = AtomicU64::new(0);
/// Bytes until the next sample, by a hash of the thread. Thread-local storage would call `malloc`.
static COUNTDOWNS: [Countdown; 1 << COUNTDOWN_BITS] = [const { Countdown(AtomicI64::new(0)) }; 1 << COUNTDOWN_BITS];
static SAMPLED: KeySet = KeySet::new();

pub fn start(interval: u64) {
    if !is_on() {
        for countdown in &COUNTDOWNS {
            countdown.0.store(random::distance(interval) as i64, Relaxed);
        }
        INTERVAL.store(interval, Relaxed);
    }
}

pub fn stop() {
    INTERVAL.store(0, Relaxed);
    SAMPLED.clear();
}

#[inline(always)]
pub fn is_on() -> bool {
    INTERVAL.load(Relaxed) != 0
}

#[inline(never)]
fn send_allocation(kind: &str, address: usize, bytes: u64) {
    let head = Head { kind: Kind::NativeAlloc, value: bytes, detail: address as u64, text: kind };
    session::with(|session| {
        if !session.is_sampling() || !session.is_in_own_process() {
            return;
        }
        if kind == native::MALLOC && !SAMPLED.insert(address as u64) {
            session.control().lost.fetch_add(1, Relaxed);
            return;
        }
        arch::with_own_registers(|registers| Snapshot::new(registers).with_own_chain(session).send(session, &head));
    });
}

#[inline(never)]
fn send_release(address: usize, length: usize) {
    let head = Head { kind: Kind::NativeFreed, value: length as u64, detail: address as u64, text: "" };
    guarded(|| session::with(|session| session.is_in_own_process() && !session.is_detaching() && session.send(&head)));
}

#[inline(always)]
pub fn allocated(address: usize, size: usize) {
    let interval = INTERVAL.load(Relaxed);
    if interval == 0 || address == 0 {
        return;
    }
    let countdown = &COUNTDOWNS[(random::mix(arch::thread_pointer() as u64) >> (64 - COUNTDOWN_BITS)) as usize].0;
    let left = countdown.load(Relaxed).wrapping_sub(size as i64);
    if left >= 0 {
        return countdown.store(left, Relaxed);
    }
    guarded(|| {
        countdown.store(random::distance(interval) as i64, Relaxed);
        send_allocation(native::MALLOC, address, random::weight(size as f64, interval as f64));
    });
}

/// Call it before the block is released, while no one else can get its address.
#[inline(always)]
pub fn freeing(address: usize) {
    if SAMPLED.remove(address as u64) {
        send_release(address, 0);
    }
}

pub fn mapped(kind: &str, address: usize, length: usize) {
    if is_on() {
        guarded(|| send_allocation(kind, address, length.next_multiple_of(crate::memory::page_size()) as u64));
    }
}

pub fn unmapping(address: usize, length: usize) {
    if let Some(length) =
        length.checked_next_multiple_of(crate::memory::page_size()).filter(|&length| is_on() && length > 0)
    {
        send_release(address, length);
    }
}
