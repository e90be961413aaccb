//! A shared, writable mapping of a file.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr;

pub struct Mapping {
    base: *mut u8,
    size: usize,
}

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for Mapping {}
// SAFETY: it only hands out its address.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn new(file: BorrowedFd, offset: usize, size: usize) -> io::Result<Mapping> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel picks a free address, so no existing memory is affected.
        let base =
            unsafe { libc::mmap(ptr::null_mut(), size, access, libc::MAP_SHARED, file.as_raw_fd(), offset as i64) };
        if base == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the advice covers only the new mapping, and only keeps it out of core dumps.
        unsafe { libc::madvise(base, size, libc::MADV_DONTDUMP) };
        Ok(Mapping { base: base.cast(), size })
    }

    #[inline]
    pub fn base(&self) -> *mut u8 {
        self.base
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and nothing borrows it any more.
        unsafe { libc::munmap(self.base.cast(), self.size) };
    }
}
