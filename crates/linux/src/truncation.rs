//! Survives a mapped file that is cut short, as `cp` does to a library that it overwrites.

use std::ffi::{c_int, c_void};
use std::{mem, ptr};

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};

extern "C" fn fill_with_zeros(signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
    // SAFETY: the kernel passes `info`. A page that gives this code has no content any more, so none is replaced. All
    // three calls are plain system calls, which a handler may make.
    unsafe {
        let size = rustix::param::page_size();
        let page = (*info).si_addr().map_addr(|address| address / size * size);
        let is_missing = (*info).si_code == libc::BUS_ADRERR;
        if !is_missing || mmap_anonymous(page, size, ProtFlags::READ, MapFlags::PRIVATE | MapFlags::FIXED).is_err() {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

/// From now on, the lost part of a mapped file reads as zeros instead of ending this process with SIGBUS.
pub fn survive_truncated_files() {
    // The first call may read a file, which the handler must not.
    rustix::param::page_size();
    // SAFETY: all zeros is a valid `sigaction`, and the handler has the signature that SA_SIGINFO asks for.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (fill_with_zeros as *const () as usize, libc::SA_SIGINFO);
        libc::sigaction(libc::SIGBUS, &action, ptr::null_mut());
    }
}
