//! A ring buffer that the kernel shares with us.

use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicU64;
use std::{io, ptr, slice};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

pub(crate) struct SharedMapping {
    start: *mut u8,
    len: usize,
}

// SAFETY: the mapping belongs to this value alone and is not tied to a thread.
unsafe impl Send for SharedMapping {}

impl SharedMapping {
    fn map(fd: BorrowedFd<'_>, offset: usize, len: usize, access: ProtFlags) -> io::Result<Self> {
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let start = unsafe { mmap(ptr::null_mut(), len, access, MapFlags::SHARED, fd, offset as u64)? };
        Ok(Self { start: start.cast(), len })
    }

    pub fn new(fd: BorrowedFd<'_>, len: usize) -> io::Result<Self> {
        Self::map(fd, 0, len, ProtFlags::READ | ProtFlags::WRITE)
    }

    /// Its counters may only be loaded, with relaxed ordering.
    pub fn read_only(fd: BorrowedFd<'_>, offset: usize, len: usize) -> io::Result<Self> {
        Self::map(fd, offset, len, ProtFlags::READ)
    }

    /// A ring's head or tail.
    pub fn counter(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(8) && offset + 8 <= self.len);
        // SAFETY: the word is aligned and inside the mapping, which outlives the reference.
        unsafe { AtomicU64::from_ptr(self.start.add(offset).cast()) }
    }

    /// # Safety
    /// The kernel must not write to the range while the slice lives: it must lie between a ring's tail and head.
    pub unsafe fn bytes(&self, offset: usize, len: usize) -> &[u8] {
        assert!(offset + len <= self.len);
        // SAFETY: the range is inside the mapping, and the caller rules out writers.
        unsafe { slice::from_raw_parts(self.start.add(offset), len) }
    }
}

impl Drop for SharedMapping {
    fn drop(&mut self) {
        // SAFETY: every reference into the mapping borrows `self`, so none is left.
        let _ = unsafe { munmap(self.start.cast(), self.len) };
    }
}
