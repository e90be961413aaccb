//! The system's allocator, which says so when memory runs out, and can ask for huge pages.

use std::alloc::{GlobalAlloc, Layout, System};
use std::panic;
use std::sync::atomic::{AtomicBool, Ordering};

const LARGE: usize = 4 << 20;

static HAS_HUGE_PAGES: AtomicBool = AtomicBool::new(false);

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// The viewer reads its large tables at random, and with small pages it spends a third of its time on translating
/// addresses. They are off until then, because they would add to a recorder's memory.
pub fn enable_huge_pages() {
    HAS_HUGE_PAGES.store(true, Ordering::Relaxed);
}

/// Rust would abort, which looks like a crash. Nothing here allocates.
fn fail(message: &str) -> ! {
    // SAFETY: The message is as long as it is said to be.
    unsafe {
        libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
        libc::_exit(1)
    }
}

/// The standard library panics when it gets no stack for a thread.
pub fn report_missing_stacks() {
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let message = info.payload().downcast_ref::<String>().map_or("", String::as_str);
        if message.starts_with("failed to spawn thread") || message.contains("alternative stack") {
            fail("ascribe: out of memory or of threads: raise this process's limits (ulimit -v, ulimit -u)\n");
        }
        previous(info);
    }));
}

fn checked(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() {
        fail(
            "ascribe: out of memory: raise this process's limit (ulimit -v), or read fewer profiles at once, or a \
             part of one with --from and --to\n",
        );
    }
    if size >= LARGE && HAS_HUGE_PAGES.load(Ordering::Relaxed) {
        // From the page's start, since advice for a part would split the mapping and make realloc copy it.
        let slack = block.addr() % rustix::param::page_size();
        // SAFETY: This advice changes neither the content of memory nor who may access it. Failing is harmless.
        unsafe { libc::madvise(block.wrapping_sub(slack).cast(), size + slack, libc::MADV_HUGEPAGE) };
    }
    block
}

struct Allocator;

// SAFETY: Every call goes to `System` unchanged, and returns its result or ends the process.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: The caller keeps the contract of this same method.
        checked(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: As in `alloc`.
        checked(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: As in `alloc`.
        checked(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: As in `alloc`.
        unsafe { System.dealloc(block, layout) }
    }
}
