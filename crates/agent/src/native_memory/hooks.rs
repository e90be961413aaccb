//! The functions that take the place of the allocator's. Each calls the real one.

use std::ffi::{CStr, c_int};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use ascribe_wire::native;

use super::sampler::{allocated, freeing, mapped, unmapping};

pub struct Hook {
    pub name: &'static CStr,
    pub function: usize,
    pub real: &'static AtomicUsize,
}

/// Declares hooks, in whose bodies `$real` is the function that they stand for. `operator new` may throw.
macro_rules! hooks {
    ($list:ident, $real:ident: $($name:literal => |$($parameter:ident: $type:ty),*| -> $result:ty $body:block)*) => {
        pub fn $list() -> Vec<Hook> {
            vec![$({
                static REAL: AtomicUsize = AtomicUsize::new(0);
                extern "C-unwind" fn hook($($parameter: $type),*) -> $result {
                    type Function = extern "C-unwind" fn($($type),*) -> $result;
                    // SAFETY: the address is stored before anything leads here, and is of a function of this type.
                    let $real = unsafe { std::mem::transmute::<usize, Function>(REAL.load(Relaxed)) };
                    $body
                }
                Hook { name: $name, function: hook as *const () as usize, real: &REAL }
            }),*]
        }
    };
}

#[inline(always)]
fn noted(block: usize, size: usize) -> usize {
    allocated(block, size);
    block
}

fn noted_mapping(start: usize, length: usize, access: c_int, flags: c_int) -> usize {
    if start == libc::MAP_FAILED as usize {
        return start;
    }
    // An address range that is only reserved takes no memory.
    if access != libc::PROT_NONE {
        mapped(if flags & libc::MAP_ANONYMOUS == 0 { native::MAPPED_FILE } else { native::MAPPING }, start, length);
    } else if flags & libc::MAP_FIXED != 0 {
        unmapping(start, length);
    }
    start
}

hooks! { of_blocks, real:
    c"malloc" => |size: usize| -> usize { noted(real(size), size) }
    c"calloc" => |count: usize, size: usize| -> usize { noted(real(count, size), count.wrapping_mul(size)) }
    c"memalign" => |alignment: usize, size: usize| -> usize { noted(real(alignment, size), size) }
    c"aligned_alloc" => |alignment: usize, size: usize| -> usize { noted(real(alignment, size), size) }
    c"valloc" => |size: usize| -> usize { noted(real(size), size) }
    c"realloc" => |old: usize, size: usize| -> usize {
        freeing(old);
        noted(real(old, size), size)
    }
    c"posix_memalign" => |place: *mut usize, alignment: usize, size: usize| -> c_int {
        let error = real(place, alignment, size);
        if error == 0 {
            // SAFETY: the call has just written it.
            allocated(unsafe { *place }, size);
        }
        error
    }
    c"free" => |block: usize| -> () {
        freeing(block);
        real(block)
    }
}

// The C++ library's own call `malloc`, but an allocator's do not.
hooks! { of_operators, real:
    c"_Znwm" => |size: usize| -> usize { noted(real(size), size) }
    c"_Znam" => |size: usize| -> usize { noted(real(size), size) }
    c"_ZdlPv" => |block: usize| -> () {
        freeing(block);
        real(block)
    }
    c"_ZdaPv" => |block: usize| -> () {
        freeing(block);
        real(block)
    }
    c"_ZdlPvm" => |block: usize, size: usize| -> () {
        freeing(block);
        real(block, size)
    }
    c"_ZdaPvm" => |block: usize, size: usize| -> () {
        freeing(block);
        real(block, size)
    }
}

hooks! { of_new_mappings, real:
    c"mmap" => |at: usize, length: usize, access: c_int, flags: c_int, fd: c_int, offset: i64| -> usize {
        noted_mapping(real(at, length, access, flags, fd, offset), length, access, flags)
    }
    c"mmap64" => |at: usize, length: usize, access: c_int, flags: c_int, fd: c_int, offset: i64| -> usize {
        noted_mapping(real(at, length, access, flags, fd, offset), length, access, flags)
    }
    c"mremap" => |old: usize, old_length: usize, length: usize, flags: c_int, at: usize| -> usize {
        unmapping(old, old_length);
        noted_mapping(real(old, old_length, length, flags, at), length, libc::PROT_READ, libc::MAP_ANONYMOUS)
    }
}

hooks! { of_unmapping, real:
    c"munmap" => |start: usize, length: usize| -> c_int {
        unmapping(start, length);
        real(start, length)
    }
}
