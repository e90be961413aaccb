//! Notices when counted functions are unloaded, since another library may come to lie at their addresses.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use super::{are_counted, numbers};
use crate::entry::guarded;
use crate::{exit, next};

fn loaded_code() -> Vec<Range<usize>> {
    unsafe extern "C" fn add(library: *mut libc::dl_phdr_info, _size: usize, ranges: *mut c_void) -> c_int {
        // SAFETY: the loader passes a library with its program headers, and the list that `loaded_code` gave it.
        let (bias, segments, ranges) = unsafe {
            let library = &*library;
            let segments = std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into());
            (library.dlpi_addr, segments, &mut *ranges.cast::<Vec<Range<usize>>>())
        };
        let code = segments.iter().filter(|it| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_X != 0);
        ranges.extend(code.map(|it| (bias + it.p_vaddr) as usize..(bias + it.p_vaddr + it.p_memsz) as usize));
        0
    }

    let mut ranges = Vec::<Range<usize>>::new();
    // SAFETY: `add` takes the list, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut ranges).cast()) };
    ranges
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(library: *mut c_void) -> c_int {
    let has_counted = |code: &Range<usize>| code.clone().step_by(16).any(|address| numbers::known(address).is_some());
    let before = are_counted().then(|| guarded(loaded_code));
    if before.is_some() {
        exit::hold();
    }
    // SAFETY: the caller's argument is passed on.
    let result = unsafe { next::dlclose()(library) };
    // New numbers start new trees, which would use up the budget of a program that unloads other libraries over and over.
    let keeps_numbers = before.flatten().and_then(|before| {
        let after = guarded(loaded_code)?;
        Some(!before.iter().filter(|code| !after.contains(code)).any(has_counted))
    });
    if are_counted() && keeps_numbers != Some(true) {
        numbers::forget();
    }
    result
}
