//! The entry points that jemalloc, tcmalloc, mimalloc and their like have beside C's: `operator new`, and their own.
//!
//! The shim cannot define these. Programs test for `mallocx` to learn which allocator they have, and a plug-in may
//! bring its own `operator new`. So they are redirected, and only in a process that has such an allocator.

use std::ffi::CStr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::elf::{Object, each_object};

/// A library that exports one of these is an allocator, even if it leaves `malloc` to libc.
const SIGNATURES: [&CStr; 5] = [c"mallocx", c"je_malloc", c"tc_malloc", c"mi_malloc", c"scalable_malloc"];
/// As in `shim.s`.
const ENTRY_BYTES: usize = 64;
const MOST_ENTRIES: usize = 160;

/// What a function's arguments are.
#[derive(Clone, Copy)]
pub enum Shape {
    Size,
    CountAndSize,
    AlignmentAndSize,
    BlockAndSize,
    BlockCountAndSize,
    /// Like `posix_memalign`.
    PlaceAlignmentAndSize,
    Text,
    TextAndLimit,
    Release,
}

#[rustfmt::skip]
const FUNCTIONS: [(Shape, &[&CStr]); 9] = [
    (Shape::Size, &[
        c"_Znwm", c"_ZnwmRKSt9nothrow_t", c"_ZnwmSt11align_val_t", c"_ZnwmSt11align_val_tRKSt9nothrow_t",
        c"_Znam", c"_ZnamRKSt9nothrow_t", c"_ZnamSt11align_val_t", c"_ZnamSt11align_val_tRKSt9nothrow_t",
        c"mallocx", c"je_malloc", c"je_mallocx", c"scalable_malloc",
        c"tc_malloc", c"tc_valloc", c"tc_new", c"tc_newarray", c"tc_new_nothrow", c"tc_newarray_nothrow",
        c"mi_malloc", c"mi_malloc_small", c"mi_malloc_aligned", c"mi_zalloc", c"mi_zalloc_small", c"mi_zalloc_aligned",
        c"mi_new", c"mi_new_aligned", c"mi_new_nothrow", c"mi_new_aligned_nothrow",
    ]),
    (Shape::CountAndSize, &[
        c"je_calloc", c"tc_calloc", c"mi_calloc", c"mi_calloc_aligned", c"mi_mallocn", c"mi_new_n", c"scalable_calloc",
    ]),
    (Shape::AlignmentAndSize, &[c"je_aligned_alloc", c"je_memalign", c"tc_memalign", c"mi_aligned_alloc", c"mi_memalign"]),
    (Shape::BlockAndSize, &[
        c"rallocx", c"je_realloc", c"je_rallocx", c"tc_realloc", c"scalable_realloc",
        c"mi_realloc", c"mi_realloc_aligned", c"mi_rezalloc",
    ]),
    (Shape::BlockCountAndSize, &[c"reallocarray", c"mi_reallocn", c"mi_recalloc"]),
    (Shape::PlaceAlignmentAndSize, &[
        c"je_posix_memalign", c"tc_posix_memalign", c"mi_posix_memalign", c"scalable_posix_memalign",
    ]),
    (Shape::Text, &[c"strdup", c"mi_strdup"]),
    (Shape::TextAndLimit, &[c"strndup", c"mi_strndup"]),
    (Shape::Release, &[
        c"_ZdlPv", c"_ZdlPvm", c"_ZdlPvRKSt9nothrow_t",
        c"_ZdlPvSt11align_val_t", c"_ZdlPvmSt11align_val_t", c"_ZdlPvSt11align_val_tRKSt9nothrow_t",
        c"_ZdaPv", c"_ZdaPvm", c"_ZdaPvRKSt9nothrow_t",
        c"_ZdaPvSt11align_val_t", c"_ZdaPvmSt11align_val_t", c"_ZdaPvSt11align_val_tRKSt9nothrow_t",
        c"free_sized", c"free_aligned_sized", c"dallocx", c"sdallocx", c"je_free", c"je_dallocx", c"je_sdallocx",
        c"tc_free", c"tc_free_sized", c"tc_delete", c"tc_delete_sized", c"tc_deletearray", c"tc_deletearray_sized",
        c"tc_delete_nothrow", c"tc_deletearray_nothrow", c"scalable_free",
        c"mi_free", c"mi_free_size", c"mi_free_aligned", c"mi_free_size_aligned",
    ]),
];

/// One of the shim's numbered entries.
struct Entry {
    real: AtomicUsize,
    /// Indices into [`FUNCTIONS`], and into the names there.
    group: AtomicUsize,
    name: AtomicUsize,
}

static ENTRIES: [Entry; MOST_ENTRIES] =
    [const { Entry { real: AtomicUsize::new(0), group: AtomicUsize::new(0), name: AtomicUsize::new(0) } };
        MOST_ENTRIES];

fn is_allocator(library: &Object, malloc: usize) -> bool {
    let replaces_malloc = library.holds(malloc) && library.function(c"__libc_start_main").is_none();
    !library.is_program() && (replaces_malloc || SIGNATURES.iter().any(|name| library.function(name).is_some()))
}

/// Call it once, before the process has a second thread. `malloc` is the one that the shim calls.
pub fn redirect(first_entry: usize, malloc: usize) {
    let mut used = 0;
    each_object(|library| {
        if !is_allocator(library, malloc) {
            return;
        }
        for (group, (_, names)) in FUNCTIONS.iter().enumerate() {
            for (index, name) in names.iter().enumerate() {
                let (Some(real), Some(entry)) = (library.function(name), ENTRIES.get(used)) else { continue };
                entry.real.store(real, Relaxed);
                entry.group.store(group, Relaxed);
                entry.name.store(index, Relaxed);
                library.export_at(name, first_entry + used * ENTRY_BYTES);
                used += 1;
            }
        }
    });
    // Several names may share one address, so both must match.
    let entry_for = |name: &CStr, address: usize| {
        let is_its = |entry: &Entry| {
            entry.real.load(Relaxed) == address
                && FUNCTIONS[entry.group.load(Relaxed)].1[entry.name.load(Relaxed)] == name
        };
        Some(first_entry + ENTRIES[..used].iter().position(is_its)? * ENTRY_BYTES)
    };
    if used > 0 {
        each_object(|library| _ = library.rebind(entry_for));
    }
}

/// The address and the shape of the function behind one of the shim's numbered entries.
#[inline(always)]
pub fn redirected(number: usize) -> (usize, Shape) {
    let entry = &ENTRIES[number];
    (entry.real.load(Relaxed), FUNCTIONS[entry.group.load(Relaxed)].0)
}
