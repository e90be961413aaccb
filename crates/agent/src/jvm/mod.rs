//! The agent's life in a JVM.

mod vmstructs;

use std::ffi::{c_char, c_void};

use ascribe_wire::control::status;

use crate::entry::{self, guarded};
use crate::{hello, session};
use vmstructs::VmStructs;

/// Called by a JVM that starts with `-agentpath`. It never fails, since that would end the JVM.
///
/// # Safety
/// `vm` must be the calling JVM's `JavaVM`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Agent_OnLoad(vm: *const *const c_void, _options: *const c_char, _: *mut c_void) -> i32 {
    guarded(|| {
        entry::silence_panics();
        if session::with(|_| ()).is_none() && !session::open_invited(hello::invitation()?) {
            return None;
        }
        session::with(|session| session.control().status.set(status::JVM));
        // SAFETY: a JavaVM starts with a pointer to its function table, which lies in libjvm.
        VmStructs::of_library_at(unsafe { *vm })?.flag(c"DebugNonSafepoints")?.switch_on_by_default();
        Some(())
    });
    0
}
