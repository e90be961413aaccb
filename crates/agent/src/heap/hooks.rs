//! Where `shim.s` jumps to.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use super::allocators::{self, Shape};
use super::real::{Next, Pointer, ensure_resolved, is_resolved};
use super::state::is_on;
use super::thread::{self, Thread};
use super::tracker::{allocated, freeing, mapped, unmapping, usual_site};
use super::{sender, shadow};
use crate::arch::Caller;

unsafe extern "C" {
    /// Null until libc's own constructor has run.
    static environ: *const *const c_char;
}

/// Runs the real function, and then `note` unless the call is none of the program's.
#[inline(always)]
fn hook<T: Copy>(failure: T, real: impl FnOnce() -> T, note: impl FnOnce(&Thread, Caller, T)) -> T {
    if !ensure_resolved() {
        return failure;
    }
    // SAFETY: only the shim leads here, so it has been found. Only the pointer to the environment is read.
    let (thread, has_libc_started) = unsafe { (thread::current(), !environ.is_null()) };
    if !is_on() || thread.is_inside.get() || !has_libc_started && sender::is_early() {
        return real();
    }
    let caller = thread.caller.get();
    let _inside = thread.enter();
    let result = real();
    note(thread, caller, result);
    result
}

#[inline(never)]
fn allocate_slowly(size: usize, real: impl FnOnce() -> Pointer) -> Pointer {
    hook(ptr::null_mut(), real, |thread, caller, block: Pointer| {
        if !block.is_null() {
            allocated(thread, caller, block as usize, size);
        }
    })
}

/// Each instruction here keeps the processor from overlapping the program's own cache misses, so the usual case, a
/// small block from a known site, has a path of its own.
#[inline(always)]
fn allocate(size: usize, real: impl FnOnce() -> Pointer) -> Pointer {
    let Some((thread, site)) = usual_site(size) else { return allocate_slowly(size, real) };
    let inside = thread.enter();
    let block = real();
    drop(inside);
    if site != 0 && !block.is_null() {
        shadow::fill(block as usize, size, site);
    }
    block
}

macro_rules! allocators {
    ($($export:ident = $name:ident($($parameter:ident),*) of $size:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $export($($parameter: usize),*) -> Pointer {
            // SAFETY: the caller's arguments are passed on.
            allocate($size, move || unsafe { Next::$name()($($parameter),*) })
        }
    )*};
}

allocators! {
    ascribe_malloc = malloc(size) of size;
    ascribe_calloc = calloc(count, size) of count.wrapping_mul(size);
    ascribe_memalign = memalign(alignment, size) of size;
    ascribe_aligned_alloc = aligned_alloc(alignment, size) of size;
    ascribe_valloc = valloc(size) of size;
    ascribe_pvalloc = pvalloc(size) of size;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ascribe_realloc(old: Pointer, size: usize) -> Pointer {
    freeing(old as usize);
    // SAFETY: the caller's arguments are passed on.
    allocate(size, move || unsafe { Next::realloc()(old, size) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ascribe_posix_memalign(place: *mut Pointer, alignment: usize, size: usize) -> c_int {
    // SAFETY: the caller's arguments are passed on.
    unsafe { allocate_through(place, size, || Next::posix_memalign()(place, alignment, size)) }
}

/// # Safety
/// `real` must write a block to `place` if it returns zero.
unsafe fn allocate_through(place: *mut Pointer, size: usize, real: impl FnOnce() -> c_int) -> c_int {
    hook(libc::ENOMEM, real, |thread, caller, error| {
        if error == 0 {
            // SAFETY: the call has just written it.
            allocated(thread, caller, unsafe { *place } as usize, size);
        }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ascribe_free(block: Pointer) {
    #[inline(never)]
    unsafe extern "C" fn free_slowly(block: Pointer) {
        if ensure_resolved() {
            freeing(block as usize);
            // SAFETY: the caller's argument is passed on.
            unsafe { Next::free()(block) }
        }
    }

    let is_usual = is_resolved() && !shadow::is_recorded(block as usize);
    // SAFETY: the caller's argument is passed on.
    unsafe { if is_usual { Next::free()(block) } else { free_slowly(block) } }
}

fn map(size: usize, real: impl FnOnce() -> Pointer) -> Pointer {
    hook(libc::MAP_FAILED, real, |thread, caller, start| {
        if start != libc::MAP_FAILED {
            mapped(thread, caller, start as usize, size);
        }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ascribe_mmap(
    at: Pointer,
    size: usize,
    access: c_int,
    flags: c_int,
    fd: c_int,
    offset: i64,
) -> Pointer {
    // SAFETY: the caller's arguments are passed on.
    map(size, || unsafe { Next::mmap()(at, size, access, flags, fd, offset) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ascribe_mremap(old: Pointer, old_size: usize, size: usize, flags: c_int, at: Pointer) -> Pointer {
    map(size, || {
        unmapping(old as usize, old_size);
        // SAFETY: the caller's arguments are passed on. The last is read only with the flag that promises it.
        unsafe { Next::mremap()(old, old_size, size, flags, at) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ascribe_munmap(start: Pointer, size: usize) -> c_int {
    if !ensure_resolved() {
        return -1;
    }
    unmapping(start as usize, size);
    // SAFETY: the caller's arguments are passed on.
    unsafe { Next::munmap()(start, size) }
}

/// Where the shim's numbered entries jump to. `operator new` may throw through it.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ascribe_numbered(a: usize, b: usize, c: usize, d: usize, number: usize) -> *mut c_void {
    type Function = unsafe extern "C-unwind" fn(usize, usize, usize, usize) -> *mut c_void;

    let (address, shape) = allocators::redirected(number);
    // SAFETY: each function takes at most four words and returns at most one, and gets its caller's arguments.
    let real = || unsafe { std::mem::transmute::<usize, Function>(address)(a, b, c, d) };
    // SAFETY: the function is about to read as much of its caller's text.
    let copied = |limit| if a == 0 { 0 } else { 1 + unsafe { libc::strnlen(a as *const c_char, limit) } };
    match shape {
        Shape::Size => allocate(a, real),
        Shape::CountAndSize => allocate(a.wrapping_mul(b), real),
        Shape::AlignmentAndSize => allocate(b, real),
        Shape::Text => allocate(copied(isize::MAX as usize), real),
        Shape::TextAndLimit => allocate(copied(b), real),
        Shape::BlockAndSize => {
            freeing(a);
            allocate(b, real)
        }
        Shape::BlockCountAndSize => {
            freeing(a);
            allocate(b.wrapping_mul(c), real)
        }
        // SAFETY: the first argument is where the function writes the block.
        Shape::PlaceAlignmentAndSize => unsafe { allocate_through(a as _, c, || real() as i32) as usize as _ },
        Shape::Release => {
            freeing(a);
            real()
        }
    }
}
