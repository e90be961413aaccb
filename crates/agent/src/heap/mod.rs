//! Follows a native program's heap, when `shim.s` is preloaded before the agent.
//!
//! All of it runs inside the program's `malloc`, so nothing here allocates or takes a lock.

mod hooks;
mod outbox;
mod shadow;
mod sites;
mod thread;
mod unwind;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64};

use ascribe_wire::Config;
use ascribe_wire::heap::{Block, Change, LARGE, begin_head};

use crate::entry::guarded;
use crate::session::Session;
use crate::{memory, random};
use thread::{Caller, Thread};

/// Other libraries' constructors allocate before the agent's has run, so it starts out as if it had been asked.
static IS_ON: AtomicBool = AtomicBool::new(true);
static FOLLOWS_ALL: AtomicBool = AtomicBool::new(true);
/// The mean bytes between allocation samples, or zero.
static INTERVAL: AtomicU64 = AtomicU64::new(0);
/// [`thread::OFFSET`] while a session follows the heap, and else zero: one test for all that must be in place.
static SETTLED_OFFSET: AtomicIsize = AtomicIsize::new(0);

/// Whether this process's heap is to be followed. The `java` launcher's is the JVM's own business.
pub fn is_wanted(config: &Config) -> bool {
    config.follows_heap() && hooks::is_installed() && hooks::symbol(c"JLI_Launch").is_null()
}

/// Tells a new session what it needs to know. A forked child calls it again.
pub fn start(session: &Session) {
    if !is_on() {
        return;
    }
    FOLLOWS_ALL.store(session.config.variables, Relaxed);
    INTERVAL.store(session.config.alloc_interval.unwrap_or(0), Relaxed);
    session.send(&begin_head(shadow::table_address()));
    outbox::open(session);
    sites::announce_all();
    thread::restart_countdown();
    SETTLED_OFFSET.store(thread::OFFSET.load(Relaxed), Release);
}

#[inline(always)]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

pub fn stop() {
    IS_ON.store(false, Relaxed);
    SETTLED_OFFSET.store(0, Relaxed);
}

/// Zeroed memory that takes room only where it is written. Null if there is none.
fn reserve(bytes: usize) -> *mut u8 {
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE);
    // SAFETY: the kernel picks a free address. The raw call passes by the hook on `mmap`.
    let address = unsafe { libc::syscall(libc::SYS_mmap, 0usize, bytes, access, flags, -1, 0usize) };
    if address == -1 {
        outbox::count_lost();
        return std::ptr::null_mut();
    }
    // SAFETY: the advice covers only the new mapping, which is sparse.
    unsafe { libc::madvise(address as *mut _, bytes, libc::MADV_NOHUGEPAGE) };
    address as *mut u8
}

/// Counts a small block that is no sample and whose site is at hand, and returns that site, or zero if it needs none.
#[inline(always)]
fn usual_site(size: usize) -> Option<(&'static Thread, u16)> {
    let offset = Some(SETTLED_OFFSET.load(Acquire)).filter(|&offset| offset != 0 && size < LARGE)?;
    // SAFETY: it is the shim's offset, and the result does not outlive the program's call.
    let thread = unsafe { thread::at(offset) };
    let countdown =
        Some(thread.countdown.get().wrapping_sub(size as i64)).filter(|&left| left >= 0 && !thread.is_inside.get())?;
    let site = if FOLLOWS_ALL.load(Relaxed) { sites::recent(thread, thread.caller.get())? } else { 0 };
    thread.countdown.set(countdown);
    Some((thread, site))
}

#[inline(always)]
fn allocated(thread: &Thread, caller: Caller, address: usize, size: usize) {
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
    if thread.countdown.get() >= 0 && !outbox::is_early() {
        return 0;
    }
    let interval = INTERVAL.load(Relaxed);
    if interval == 0 {
        thread.countdown.set(i64::MAX);
        return if outbox::is_early() && size >= LARGE { size as u64 } else { 0 };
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
        let site = sites::of(thread, caller, size >= LARGE || weight != 0);
        if size < LARGE && FOLLOWS_ALL.load(Relaxed) {
            shadow::fill(address, size, site);
        }
        if size >= LARGE || weight != 0 {
            let tid = if weight == 0 { 0 } else { memory::thread_id() as u32 };
            let block = Block { address: address as u64, size: size as u64, site, is_mapping: false, weight, tid };
            shadow::mark_recorded(address);
            outbox::send(Change::Allocated(block));
        }
    });
}

#[inline(always)]
fn freeing(address: usize) {
    #[inline(never)]
    fn record(address: usize) {
        guarded(|| outbox::send(Change::Freed { address: address as u64 }));
    }

    if shadow::take_recorded(address) {
        record(address);
    }
}

fn mapped(thread: &Thread, caller: Caller, address: usize, size: usize) {
    if FOLLOWS_ALL.load(Relaxed) {
        guarded(|| {
            let (address, size, site) = (address as u64, size as u64, sites::of(thread, caller, true));
            outbox::send(Change::Allocated(Block { address, size, site, is_mapping: true, weight: 0, tid: 0 }));
        });
    }
}

fn unmapping(address: usize, size: usize) {
    if is_on() && FOLLOWS_ALL.load(Relaxed) {
        guarded(|| outbox::send(Change::Unmapped { address: address as u64, size: size as u64 }));
    }
}
