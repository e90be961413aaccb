//! Leaves a native program that filters its own system calls, since the filter may kill it for one of the agent's.

use std::ffi::{c_int, c_ulong};

use ascribe_wire::NoteCode;
use ascribe_wire::control::status;

use crate::entry::guarded;
use crate::session::{self, Session};
use crate::{exit, functions, heap, libraries, lifecycle};

fn installs_filter(option: c_int, mode: c_ulong, filter: c_ulong) -> bool {
    match option {
        // Without a filter, it only asks whether the kernel has them.
        libc::PR_SET_SECCOMP => mode == libc::SECCOMP_MODE_STRICT.into() || filter != 0,
        // libseccomp does this first, and then uses a system call that libc has no function for.
        libc::PR_SET_NO_NEW_PRIVS => !libraries::loaded("libseccomp").is_empty(),
        _ => false,
    }
}

fn leave() {
    let is_native = |session: &Session| session.is_in_own_process() && !session.control().status.has(status::JVM);
    match session::with(is_native) {
        Some(false) => return,
        Some(true) => {
            let message =
                "a program filtered its own system calls, so the agent left it, and recorded nothing more there";
            session::with(|session| session.note(NoteCode::Sandboxed, message));
            exit::hold();
        }
        None => {}
    }
    heap::stop();
    functions::stop();
    lifecycle::close_for_good();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn prctl(option: c_int, second: c_ulong, third: c_ulong, fourth: c_ulong, fifth: c_ulong) -> c_int {
    guarded(|| installs_filter(option, second, third).then(leave));
    // Allocators call it as they start, when libc's own cannot be looked up yet.
    // SAFETY: the caller's arguments are passed on. They are in registers, and the kernel reads only those that it needs.
    unsafe { libc::syscall(libc::SYS_prctl, option, second, third, fourth, fifth) as c_int }
}
