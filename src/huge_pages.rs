//! The system's allocator, which can ask for huge pages. The viewer reads its large tables at random,
//! and with small pages it spends a third of its time on translating addresses.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering};

const LARGE: usize = 4 << 20;
const PAGE: usize = 4096;

static ENABLED: AtomicBool = AtomicBool::new(false);

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// Off until then, because huge pages would add to a recorder's memory.
pub fn enable() {
    ENABLED.store(true, Ordering::Relaxed);
}

fn advise(block: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE && !block.is_null() && ENABLED.load(Ordering::Relaxed) {
        // From the page's start, since advice for a part would split the mapping and make realloc copy it.
        let slack = block.addr() % PAGE;
        // SAFETY: This advice changes neither the content of memory nor who may access it. Failing is harmless.
        unsafe { libc::madvise(block.wrapping_sub(slack).cast(), size + slack, libc::MADV_HUGEPAGE) };
    }
    block
}

struct Allocator;

// SAFETY: Every call goes to `System` unchanged, and returns its result.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: The caller keeps the contract of this same method.
        advise(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: As in `alloc`.
        advise(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: As in `alloc`.
        advise(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: As in `alloc`.
        unsafe { System.dealloc(block, layout) }
    }
}
