//! The next library's functions, which the hooks call, so that a shared jemalloc stays in use.

use std::ffi::{CStr, c_int, c_void};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8};

use super::{allocators, thread};

pub type Pointer = *mut c_void;

const UNRESOLVED: u8 = 0;
const RESOLVING: u8 = 1;
const RESOLVED: u8 = 2;
static STATE: AtomicU8 = AtomicU8::new(UNRESOLVED);
static FIND_OBJECT: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

macro_rules! next {
    ($($name:ident: fn($($parameter:ty),*) -> $result:ty;)*) => {
        pub struct Next {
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
            pub unsafe fn $name() -> unsafe extern "C" fn($($parameter),*) -> $result {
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
    pvalloc: fn(usize) -> Pointer;
    free: fn(Pointer) -> ();
    mmap: fn(Pointer, usize, c_int, c_int, c_int, i64) -> Pointer;
    mremap: fn(Pointer, usize, usize, c_int, Pointer) -> Pointer;
    munmap: fn(Pointer, usize) -> c_int;
}

/// Null if no library defines it, which the program's next `dlerror` does not tell.
pub fn symbol(name: &CStr) -> Pointer {
    // SAFETY: the names are C strings, and the error's text is not used.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        if address.is_null() && cfg!(target_env = "gnu") {
            // glibc's `dlerror` takes the lock of its translations, which the caller of `malloc` may hold. A lookup that
            // succeeds clears the error too.
            libc::dlsym(libc::RTLD_DEFAULT, c"malloc".as_ptr());
        } else if address.is_null() {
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
    // SAFETY: it is null, or the function in `shim.s`, which has this signature.
    let offset: Option<extern "C" fn() -> isize> = unsafe { std::mem::transmute(symbol(c"ascribe_thread_offset")) };
    thread::OFFSET.store(offset.map_or(0, |offset| offset()), Relaxed);
    // A lookup that fails enters the shim again, which then forgets who has made the allocation in progress.
    // SAFETY: the offset is set, and the reference stays in this call.
    let first_call = offset.map(|_| unsafe { thread::current() }).map(|thread| (thread, thread.caller.get()));
    Next::resolve();
    FIND_OBJECT.store(symbol(c"_dl_find_object"), Relaxed);
    // ThreadSanitizer allocates while it sets up its own `dl_iterate_phdr`, which cannot be called yet.
    let may_redirect = offset.is_some() && symbol(c"__tsan_init").is_null();
    STATE.store(RESOLVED, Release);
    if may_redirect {
        allocators::redirect(symbol(c"ascribe_numbered_entries") as usize, NEXT.malloc.load(Relaxed) as usize);
    }
    if let Some((thread, caller)) = first_call {
        thread.caller.set(caller);
    }
    true
}

#[inline(always)]
pub fn is_resolved() -> bool {
    STATE.load(Acquire) == RESOLVED
}

/// False inside the lookup itself.
#[inline(always)]
pub fn ensure_resolved() -> bool {
    is_resolved() || resolve()
}

pub fn is_installed() -> bool {
    ensure_resolved() && thread::OFFSET.load(Relaxed) != 0
}

/// `_dl_find_object`, where glibc has it.
pub fn find_object() -> Option<unsafe extern "C" fn(usize, &mut [usize; 12]) -> c_int> {
    // SAFETY: it is null, or the function with this signature.
    unsafe { std::mem::transmute::<Pointer, _>(FIND_OBJECT.load(Relaxed)) }
}
