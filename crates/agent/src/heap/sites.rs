//! Numbers the call paths that allocate.
//!
//! A site remembers where on the stack its return addresses lay. Checking those few words recognises it again, so a
//! stack is walked only when a path is new, or has dropped out of the cache.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU16, AtomicU64};

use ascribe_wire::NoteCode;
use ascribe_wire::chain::Spec;
use ascribe_wire::heap::{MAX_PATH, OTHER_SITES, site_head};

use super::sender;
use super::shadow::reserved;
use super::thread::Thread;
use super::unwind::{self, Path};
use crate::arch::Caller;
use crate::chain::{ChainCopy, Reader};
use crate::entry::guarded;
use crate::{random, session};

/// Small blocks leave the remaining sites to large ones.
const SITES_FOR_SMALL: u16 = OTHER_SITES / 4 * 3;
/// An interpreter reaches `malloc` from ever more lines. Past this many sites, only some blocks tell those apart.
const SITES_FOR_ANY_CHAIN: u16 = OTHER_SITES / 2;
const ALWAYS_WITH_CHAIN: usize = 256 << 10;
const CACHE_BITS: u32 = 14;

struct Site {
    /// It never changes once the site is complete.
    path: Path,
    is_complete: AtomicBool,
    is_announced: AtomicBool,
}

static SITES: AtomicPtr<Site> = AtomicPtr::new(std::ptr::null_mut());
static COUNT: AtomicU16 = AtomicU16::new(0);
/// Open addressing, by a path's hash. It is never more than half full.
static BY_PATH: [AtomicU16; 1 << 16] = [const { AtomicU16::new(0) }; 1 << 16];
/// By the caller and its stack pointer: the last four sites, the newest in the low bits.
static RECENT: [AtomicU64; 1 << CACHE_BITS] = [const { AtomicU64::new(0) }; 1 << CACHE_BITS];

/// # Safety
/// `add` must have given out `number`.
#[inline(always)]
unsafe fn site(number: u16) -> &'static Site {
    // SAFETY: the table exists by then, has `OTHER_SITES` entries, and is never unmapped.
    unsafe { &*SITES.load(Relaxed).add(number.into()) }
}

#[inline(always)]
fn recent_sites(caller: Caller) -> &'static AtomicU64 {
    // SAFETY: the call has just pushed it.
    let return_address = unsafe { *(caller.sp as *const usize) };
    &RECENT[(random::mix((return_address ^ caller.sp.rotate_left(24)) as u64) >> (64 - CACHE_BITS)) as usize]
}

/// The site of the call that is in progress, if it is in the cache.
#[inline(always)]
pub fn recent(thread: &Thread, caller: Caller) -> Option<u16> {
    let mut numbers = recent_sites(caller).load(Acquire);
    while numbers != 0 {
        // SAFETY: the cache holds only numbers from `add`.
        if unsafe { site(numbers as u16) }.path.is_on_stack(thread, caller.sp) {
            return Some(numbers as u16);
        }
        numbers >>= 16;
    }
    None
}

/// The site of the call that is in progress.
#[inline(always)]
pub fn of(thread: &Thread, caller: Caller, is_large: bool) -> u16 {
    recent(thread, caller).unwrap_or_else(|| look_up(thread, caller, is_large, recent_sites(caller)))
}

/// The same for a block that is worth a copy of the interpreter's frames, if the thread runs any.
pub fn of_recorded(thread: &Thread, caller: Caller, size: usize, is_sample: bool) -> u16 {
    let native = of(thread, caller, true);
    let with_chain = |spec: Spec| {
        let has_room = COUNT.load(Relaxed) < SITES_FOR_ANY_CHAIN || is_sample || size >= ALWAYS_WITH_CHAIN;
        if native == OTHER_SITES || !has_room {
            return None;
        }
        let chain = ChainCopy::of_this_thread(&spec, Reader::Nobody)?.hash();
        // SAFETY: the number is from `add`.
        let mut path = unsafe { site(native) }.path;
        path.chain = chain;
        let number = number_of(&path, true)?;
        announce(number, || ChainCopy::of_this_thread(&spec, Reader::Heap));
        Some(number)
    };
    session::with(|session| session.control().chain()).flatten().and_then(with_chain).unwrap_or(native)
}

#[cold]
fn look_up(thread: &Thread, caller: Caller, is_large: bool, recent: &AtomicU64) -> u16 {
    let find = || {
        let number = number_of(&unwind::walk(thread, caller), is_large)?;
        // One whose record found the ring full comes here again.
        if announce(number, || None) {
            recent.store(recent.load(Acquire) << 16 | u64::from(number), Release);
        }
        Some(number)
    };
    guarded(find).flatten().unwrap_or(OTHER_SITES)
}

fn number_of(path: &Path, is_large: bool) -> Option<u16> {
    let (mut index, mut added) = ((path.hash() >> 48) as u16, None);
    loop {
        let place = &BY_PATH[usize::from(index)];
        match place.load(Acquire) {
            0 => {
                let number = added.or_else(|| add(path, is_large))?;
                if place.compare_exchange(0, number, AcqRel, Acquire).is_ok() {
                    return Some(number);
                }
                added = Some(number);
            }
            // SAFETY: the table holds only numbers from `add`.
            number if unsafe { site(number) }.path.is_same(path) => return Some(number),
            _ => index = index.wrapping_add(1),
        }
    }
}

fn add(path: &Path, is_large: bool) -> Option<u16> {
    let sites = reserved(&SITES, OTHER_SITES.into())?;
    let limit = if is_large { OTHER_SITES - 1 } else { SITES_FOR_SMALL };
    let Ok(count) = COUNT.fetch_update(AcqRel, Acquire, |count| (count < limit).then_some(count + 1)) else {
        let message = "the program allocates on too many call paths, and the later ones count as one variable";
        session::with(|session| session.note(NoteCode::TooManySites, message));
        return None;
    };
    // SAFETY: the entry is inside the table, and nobody reads its path before it is complete.
    unsafe {
        let site = sites.add(usize::from(count) + 1);
        (&raw mut (*site).path).write(*path);
        (*site).is_complete.store(true, Release);
    }
    Some(count + 1)
}

fn announce(number: u16, chain: impl FnOnce() -> Option<ChainCopy>) -> bool {
    // SAFETY: the callers have the number from `add`.
    let Site { path, is_announced, .. } = unsafe { site(number) };
    if !is_announced.load(Relaxed) {
        let addresses: [u64; MAX_PATH] =
            std::array::from_fn(|index| path.frames().get(index).map_or(0, |frame| frame.return_address as u64));
        let (count, chain) = (path.frames().len(), chain());
        let chain = chain.as_ref().map_or(&[][..], ChainCopy::bytes);
        let is_sent = sender::send_with_bytes(&site_head(number, path.is_whole, count), &addresses[..count], chain);
        is_announced.store(is_sent, Relaxed);
    }
    is_announced.load(Relaxed)
}

/// Sends the sites that were found before there was a session.
pub fn announce_all() {
    for number in 1..=COUNT.load(Acquire) {
        // SAFETY: the table exists once a number has been counted. Only the flag of an incomplete site is read.
        if unsafe { &(*SITES.load(Relaxed).add(number.into())).is_complete }.load(Acquire) {
            announce(number, || None);
        }
    }
}
