//! Reads of this process's own memory that cannot fault.

use std::ffi::{CStr, c_void};

/// Copies from `address` until `buffer` is full or a page is unreadable. Returns the number of bytes copied.
pub fn copy(address: usize, buffer: &mut [u8]) -> usize {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
    // The thread's id, since the process's names no memory once its first thread has exited. And the raw call, since
    // a sanitizer's wrapper would object to reading another function's frame.
    // SAFETY: the kernel checks the source, and the destination is `buffer`.
    let copied =
        unsafe { libc::syscall(libc::SYS_process_vm_readv, thread_id(), &local, 1usize, &remote, 1usize, 0usize) };
    copied.max(0) as usize
}

pub fn bytes<const N: usize>(address: usize) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    (copy(address, &mut bytes) == N).then_some(bytes)
}

pub fn word(address: usize) -> Option<usize> {
    bytes(address).map(usize::from_ne_bytes)
}

pub fn half_word(address: usize) -> Option<u32> {
    bytes(address).map(u32::from_ne_bytes)
}

pub fn thread_id() -> i32 {
    // SAFETY: gettid has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

/// False under a seccomp filter that refuses these reads.
pub fn is_permitted() -> bool {
    static READABLE: usize = 1;
    word(&raw const READABLE as usize).is_some()
}

/// The agent's own file name. Its directory is spelt differently in each variable that leads to it.
pub fn own_file_name() -> Option<&'static [u8]> {
    library_at(own_file_name as *const c_void)?.to_bytes().rsplit(|&byte| byte == b'/').next()
}

/// The path of the loaded library that holds `address`.
pub fn library_at(address: *const c_void) -> Option<&'static CStr> {
    // SAFETY: zero is a valid Dl_info. The agent asks only about libraries that stay loaded, and so do their names.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))
    }
}
