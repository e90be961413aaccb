//! The shim's thread-local data. Rust's own would call the loader, which may call `malloc`.

use std::cell::Cell;
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::arch::{self, Caller, SMALLEST_PAGE};
use crate::memory;

/// A frame that seems larger is a mistake.
const LARGEST_FRAME: usize = 1 << 30;

/// From the thread pointer. Zero until the shim has been found.
pub static OFFSET: AtomicIsize = AtomicIsize::new(0);

/// It starts as zeros.
#[repr(C)]
pub struct Thread {
    /// Written by `shim.s`.
    pub caller: Cell<Caller>,
    /// Bytes until the next allocation sample.
    pub countdown: Cell<i64>,
    /// The part of the stack that is known to be readable.
    readable_from: Cell<usize>,
    readable_to: Cell<usize>,
    /// The real allocator is running, and what it maps or allocates for itself is not the program's.
    pub is_inside: Cell<bool>,
    pub has_drawn: Cell<bool>,
}

const _: () = assert!(size_of::<Thread>() <= 64, "shim.s reserves this much");

/// # Safety
/// [`OFFSET`] must be set, and the result must stay on this thread.
#[inline(always)]
pub unsafe fn current() -> &'static Thread {
    // SAFETY: the caller's promise.
    unsafe { at(OFFSET.load(Relaxed)) }
}

/// # Safety
/// `offset` must be [`OFFSET`], once that is set, and the result must stay on this thread.
#[inline(always)]
pub unsafe fn at(offset: isize) -> &'static Thread {
    // SAFETY: the shim's block lies at that offset in every thread, and zeros are a valid `Thread`.
    unsafe { &*(arch::thread_pointer().wrapping_add_signed(offset) as *const Thread) }
}

/// Has the calling thread draw its distance to the next sample anew.
pub fn restart_countdown() {
    // SAFETY: a session starts only after the shim has been found.
    let thread = unsafe { current() };
    thread.countdown.set(0);
    thread.has_drawn.set(false);
}

/// Also ends when `operator new` throws.
pub struct Inside<'a>(&'a Thread);

impl Drop for Inside<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.is_inside.set(false);
    }
}

impl Thread {
    #[inline(always)]
    pub fn enter(&self) -> Inside<'_> {
        self.is_inside.set(true);
        Inside(self)
    }

    #[inline(always)]
    pub fn may_read(&self, from: usize, bytes: usize) -> bool {
        self.readable_from.get() <= from && from + bytes <= self.readable_to.get()
    }

    /// A word of the stack above `sp`. The kernel is asked about each page once, so a wrong address cannot fault.
    pub fn stack_word(&self, sp: usize, address: usize) -> Option<usize> {
        let bytes = address.checked_sub(sp).filter(|&distance| distance < LARGEST_FRAME)? + size_of::<usize>();
        if !self.may_read(sp, bytes) {
            let known = self.readable_from.get()..self.readable_to.get();
            let (from, mut to) =
                (sp / SMALLEST_PAGE * SMALLEST_PAGE, sp / SMALLEST_PAGE * SMALLEST_PAGE + SMALLEST_PAGE);
            while to < sp + bytes || known.contains(&to) {
                to = if known.contains(&to) { known.end } else { memory::word(to).map(|_| to + SMALLEST_PAGE)? };
            }
            self.readable_from.set(if known.contains(&from) { known.start } else { from });
            self.readable_to.set(to);
        }
        // SAFETY: every page from `sp` to the word's end is readable.
        Some(unsafe { (address as *const usize).read_unaligned() })
    }
}
