//! Where `shim.s` jumps to. Each calls the next library's function, so that a shared jemalloc stays in use.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8};

use super::thread::{self, Caller, Thread};
use super::{allocated, freeing, is_on, mapped, shadow, unmapping, usual_site};

type Pointer = *mut c_void;

const UNRESOLVED: u8 = 0;
const RESOLVING: u8 = 1;
const RESOLVED: u8 = 2;
static STATE: AtomicU8 = AtomicU8::new(UNRESOLVED);
static FIND_OBJECT: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

unsafe extern "C" {
    /// Null until libc's own constructor has run.
    static environ: *const *const c_char;
}

macro_rules! next {
    ($($name:ident: fn($($parameter:ty),*) -> $result:ty;)*) => {
        struct Next {
            $($name: AtomicPtr<c_void>,)*
        }

        static NEXT: Next = Next { $($name: AtomicPtr::new(ptr::null_mut()),)* };

        impl Next {
            fn resolve() {
                // SAFETY: each name ends with a zero byte.
                $(NEXT.$name.store(unsafe { libc::dlsym(libc::RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast()) }, Relaxed);)*
            }

            /// # Safety
            /// The state must be `RESOLVED`.
            $(#[inline(always)]
            unsafe fn $name() -> unsafe extern "C" fn($($parameter),*) -> $result {
                // SAFETY: libc defines the function, with this signature.
                unsafe { std::mem::transmute::<Pointer, _>(NEXT.$name.load(Relaxed)) }
            })*
        }
    };
}

next! {
    malloc: fn(usize) -> Pointer;
    calloc: fn(usize, usize) -> Pointer;
    realloc: fn(Pointer, usize) -> Pointer;
    memalign: fn(usize, usize) -> Pointer;
    aligned_alloc: fn(usize, usize) -> Pointer;
    posix_memalign: fn(*mut Pointer, usize, usize) -> c_int;
    valloc: fn(usize) -> Pointer;
    free: fn(Pointer) -> ();
    mmap: fn(Pointer, usize, c_int, c_int, c_int, i64) -> Pointer;
    mremap: fn(Pointer, usize, usize, c_int, Pointer) -> Pointer;
    munmap: fn(Pointer, usize) -> c_int;
}

/// Null if no library defines it, which the program's next `dlerror` does not tell.
pub fn symbol(name: &CStr) -> Pointer {
    // SAFETY: the name is a C string, and the error's text is not used.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        if address.is_null() {
            libc::dlerror();
        }
        address
    }
}

/// The first call comes before there is a second thread, since starting one allocates.
#[cold]
fn resolve() -> bool {
    if STATE.swap(RESOLVING, Relaxed) == RESOLVING {
        // `dlsym` allocates for its error messages, and does without.
        return false;
    }
    Next::resolve();
    FIND_OBJECT.store(symbol(c"_dl_find_object"), Relaxed);
    // SAFETY: it is null, or the function in `shim.s`, which has this signature.
    let offset: Option<extern "C" fn() -> isize> = unsafe { std::mem::transmute(symbol(c"ascribe_thread_offset")) };
    thread::OFFSET.store(offset.map_or(0, |offset| offset()), Relaxed);
    STATE.store(RESOLVED, Release);
    true
}

#[inline(always)]
fn is_resolved() -> bool {
    STATE.load(Acquire) == RESOLVED || resolve()
}

pub fn is_installed() -> bool {
    is_resolved() && thread::OFFSET.load(Relaxed) != 0
}

/// `_dl_find_object`, where glibc has it.
pub fn find_object() -> Option<unsafe extern "C" fn(usize, &mut [usize; 12]) -> c_int> {
    // SAFETY: it is null, or the function with this signature.
    unsafe { std::mem::transmute::<Pointer, _>(FIND_OBJECT.load(Relaxed)) }
}

/// Runs the real function, and then `note` unless the call is none of the program's.
#[inline(always)]
fn hook<T: Copy>(failure: T, real: impl FnOnce() -> T, note: impl FnOnce(&Thread, Caller, T)) -> T {
    if !is_resolved() {
        return failure;
    }
    // SAFETY: only the shim leads here, so it has been found. Only the pointer to the environment is read.
    let (thread, has_libc_started) = unsafe { (thread::current(), !environ.is_null()) };
    if !is_on() || thread.is_inside.get() || !has_libc_started && super::outbox::is_early() {
        return real();
    }
    let caller = thread.caller.get();
    thread.is_inside.set(true);
    let result = real();
    note(thread, caller, result);
    thread.is_inside.set(false);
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
    thread.is_inside.set(true);
    let block = real();
    thread.is_inside.set(false);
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
    let real = || unsafe { Next::posix_memalign()(place, alignment, size) };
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
        if is_resolved() {
            freeing(block as usize);
            // SAFETY: the caller's argument is passed on.
            unsafe { Next::free()(block) }
        }
    }

    let is_usual = STATE.load(Acquire) == RESOLVED && !shadow::is_recorded(block as usize);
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
    if !is_resolved() {
        return -1;
    }
    unmapping(start as usize, size);
    // SAFETY: the caller's arguments are passed on.
    unsafe { Next::munmap()(start, size) }
}
