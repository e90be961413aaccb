//! Notices when code is unloaded, since another library may come to lie at its addresses.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use ascribe_wire::{Head, Kind, now};

use crate::entry::guarded;
use crate::functions::{are_counted, numbers};
use crate::{elf, exit, next, session, threads};

fn loaded_code() -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    elf::each_object(|object| ranges.extend(object.segments(libc::PT_LOAD, libc::PF_X)));
    ranges
}

/// Without perf events, the recorder could not tell a library from the next at the same path and address.
fn report(code: &Range<usize>) {
    let head = Head { kind: Kind::Unloaded, value: code.start as u64, detail: code.end as u64, text: "" };
    session::with(|session| session.send_with(&head, 8, |encoder| encoder.numbers(&[now()])));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(library: *mut c_void) -> c_int {
    let before = (are_counted() || threads::are_intercepted()).then(|| guarded(loaded_code)).flatten();
    if are_counted() {
        exit::hold();
    }
    // SAFETY: the caller's argument is passed on.
    let result = unsafe { next::dlclose()(library) };
    guarded(|| {
        let (mut unloaded, after) = (before?, loaded_code());
        unloaded.retain(|code| !after.contains(code));
        // New numbers start new trees, which would use up the budget of a program that unloads other libraries over
        // and over.
        let has_counted = |code: &Range<usize>| code.clone().step_by(16).any(|it| numbers::known(it).is_some());
        if are_counted() && unloaded.iter().any(has_counted) {
            numbers::forget();
        }
        for code in unloaded.iter().filter(|_| threads::are_intercepted()) {
            report(code);
        }
        Some(())
    });
    result
}
