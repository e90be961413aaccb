//! Reads of this process's own memory that cannot fault.

use crate::arch::SMALLEST_PAGE;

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

/// Reads many small pieces. The kernel is asked once about each page, by a call that costs a tenth of a copy.
#[derive(Default)]
pub struct CheckedPages([usize; 16]);

/// The kernel reads the set of signals before it looks at what to do with it.
fn is_readable(address: usize) -> bool {
    const NO_SUCH_ACTION: usize = usize::MAX;
    // SAFETY: the call fails either way, and changes nothing.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, NO_SUCH_ACTION, address, 0usize, 8usize) };
    std::io::Error::last_os_error().raw_os_error() == Some(libc::EINVAL)
}

impl CheckedPages {
    /// Returns whether all of `buffer` could be filled.
    pub fn copy(&mut self, address: usize, buffer: &mut [u8]) -> bool {
        let Some(end) = address.checked_add(buffer.len()).filter(|_| address >= SMALLEST_PAGE) else { return false };
        for page in address / SMALLEST_PAGE..end.div_ceil(SMALLEST_PAGE) {
            let known = &mut self.0[page % 16];
            if *known != page && !is_readable(page * SMALLEST_PAGE) {
                return false;
            }
            *known = page;
        }
        // Word by word and not by `memcpy`, whose stand-in in a sanitizer would object to another object's bytes.
        let (words, rest) = buffer.as_chunks_mut::<8>();
        // SAFETY: every page of the range has just been readable.
        unsafe {
            for (index, word) in words.iter_mut().enumerate() {
                *word = (address as *const [u8; 8]).add(index).read_volatile();
            }
            for (index, byte) in rest.iter_mut().enumerate() {
                *byte = (address as *const u8).add(8 * words.len() + index).read_volatile();
            }
        }
        true
    }
}

pub fn page_size() -> usize {
    // SAFETY: the call only reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}
