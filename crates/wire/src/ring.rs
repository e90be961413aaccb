//! A lock-free queue of byte strings in shared memory, with many writers and one reader.
//!
//! A writer reserves a span by moving the head, fills it, and then stores the span's length in its first word. The
//! reader zeroes what it consumed, so a first word of zero means "not finished yet". Whenever the reader has caught
//! up it moves both cursors back to the start, so only the memory that a burst needed ever becomes resident.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::Control;
use crate::calls::{self, Arena};
use crate::mapping::Mapping;

/// Whole pages of any size, so that what follows the ring can be mapped by itself.
const CONTROL_SIZE: usize = 64 << 10;
const CAPACITY: usize = 32 << 20;
const FILE_SIZE: usize = CONTROL_SIZE + CAPACITY;
const WORD: usize = size_of::<u64>();
/// The first word of a span that only says "continue at the start".
const WRAP: u64 = u64::MAX;

/// One mapping of a ring.
pub struct Ring {
    mapping: Mapping,
    /// It follows the ring in the same file.
    arena: Option<Arc<Arena>>,
}

#[derive(Clone, Copy)]
struct Cursors {
    head: usize,
    tail: usize,
}

impl Cursors {
    fn unpack(word: u64) -> Option<Cursors> {
        let (head, tail) = ((word >> 32) as usize, word as u32 as usize);
        (head < CAPACITY && tail < CAPACITY && (head | tail) % WORD == 0).then_some(Cursors { head, tail })
    }

    fn pack(self) -> u64 {
        (self.head as u64) << 32 | self.tail as u64
    }

    /// Where a span of `size` bytes would start. The head never reaches the tail from behind, nor the ring's end.
    fn place(self, size: usize) -> Option<usize> {
        if self.head < self.tail {
            (self.head + size < self.tail).then_some(self.head)
        } else if self.head + size < CAPACITY {
            Some(self.head)
        } else {
            (size < self.tail).then_some(0)
        }
    }
}

fn check(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

impl Ring {
    /// Makes an empty ring, and the file through which another process can map it.
    pub fn create() -> io::Result<(Ring, OwnedFd)> {
        Ring::create_for(None)
    }

    /// The same, with an arena if calls are to be counted.
    pub fn create_for(calls: Option<&calls::Config>) -> io::Result<(Ring, OwnedFd)> {
        let size = FILE_SIZE + calls.map_or(0, |calls| Arena::size(calls.budget));
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: `limit` is a live rlimit.
        check(unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) })?;
        if limit.rlim_cur < size as u64 {
            // Growing the file would raise SIGXFSZ.
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
        // SAFETY: the name is a C string, and the new descriptor has no other owner.
        let file = unsafe {
            let fd = libc::syscall(libc::SYS_memfd_create, c"ascribe-ring".as_ptr(), flags);
            OwnedFd::from_raw_fd(check(fd as i32)?)
        };
        // SAFETY: neither call takes a pointer.
        unsafe {
            check(libc::ftruncate(file.as_raw_fd(), size as i64))?;
            check(libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, libc::F_SEAL_SHRINK | libc::F_SEAL_GROW))?;
        }
        let ring = Ring::map(file.as_fd())?;
        ring.control().beat();
        Ok((ring, file))
    }

    /// Maps a ring that another process made. A file that could shrink under the mapping is refused.
    pub fn map(file: BorrowedFd) -> io::Result<Ring> {
        let fd = file.as_raw_fd();
        // SAFETY: neither call takes a pointer.
        let (seals, size) = unsafe { (libc::fcntl(fd, libc::F_GET_SEALS), libc::lseek(fd, 0, libc::SEEK_END)) };
        if check(seals)? & libc::F_SEAL_SHRINK == 0 || size < FILE_SIZE as i64 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        // SAFETY: all zeros is a valid `statfs`, and the call only fills it in.
        let file_system = unsafe {
            let mut found: libc::statfs = std::mem::zeroed();
            check(libc::fstatfs(fd, &mut found)).map(|_| found.f_type)?
        };
        // Huge pages can be sealed too, and touching one faults when the machine has none left.
        if i128::from(file_system) == libc::HUGETLBFS_MAGIC.into() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let rest = size as usize - FILE_SIZE;
        let arena = (rest > 0).then(|| Arena::map(file, FILE_SIZE, rest).map(Arc::new)).transpose()?;
        Ok(Ring { mapping: Mapping::new(file, 0, FILE_SIZE)?, arena })
    }

    pub fn arena(&self) -> Option<&Arc<Arena>> {
        self.arena.as_ref()
    }

    pub fn control(&self) -> &Control {
        // SAFETY: the first page is mapped and aligned, and a Control is made of atomics alone.
        unsafe { &*self.mapping.base().cast() }
    }

    fn at(&self, offset: usize) -> *mut u8 {
        self.mapping.base().wrapping_add(CONTROL_SIZE + offset)
    }

    fn first_word(&self, offset: usize) -> &AtomicU64 {
        assert!(offset < CAPACITY && offset.is_multiple_of(WORD));
        // SAFETY: the word is aligned and inside the mapping.
        unsafe { AtomicU64::from_ptr(self.at(offset).cast()) }
    }

    /// Appends the `size` bytes that `fill` writes, or returns false when they do not fit. It neither blocks nor
    /// allocates, and may interrupt another push on the same thread.
    pub fn push(&self, size: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        struct Finish<'a>(&'a AtomicU64, u64);
        impl Drop for Finish<'_> {
            // Also after a panic, since an unfinished span would hold up all later ones.
            fn drop(&mut self) {
                self.0.store(self.1, Release);
            }
        }

        let span = WORD + size.min(CAPACITY).next_multiple_of(WORD);
        let (mut head, mut start) = (0, 0);
        let reserved = self.control().cursors.fetch_update(AcqRel, Acquire, |word| {
            let cursors = Cursors::unpack(word)?;
            head = cursors.head;
            start = cursors.place(span)?;
            Some(Cursors { head: start + span, ..cursors }.pack())
        });
        if reserved.is_err() {
            return false;
        }
        if start != head {
            self.first_word(head).store(WRAP, Release);
        }
        let _finish = Finish(self.first_word(start), span as u64);
        // SAFETY: `place` keeps the span inside the mapping, and it is this call's alone until it is finished.
        fill(unsafe { std::slice::from_raw_parts_mut(self.at(start + WORD), size) });
        true
    }

    /// Hands a private copy of each finished string to `read`, oldest first. It returns even if writers never pause.
    pub fn drain(&self, buffer: &mut Vec<u8>, mut read: impl FnMut(&[u8])) {
        let cursors = &self.control().cursors;
        let Some(Cursors { head, mut tail }) = Cursors::unpack(cursors.load(Acquire)) else { return };
        while tail != head {
            let end = if tail < head { head } else { CAPACITY - WORD };
            let (span, next) = match self.first_word(tail).load(Acquire) {
                WRAP if tail > head => (WORD, 0),
                span if span == 0 || span > (end - tail) as u64 || !span.is_multiple_of(WORD as u64) => return,
                span => (span as usize, tail + span as usize),
            };
            buffer.clear();
            buffer.reserve(span);
            // SAFETY: the span lies inside the mapping, and the buffer has room for it. A misbehaving writer can only
            // change which bytes are copied.
            unsafe {
                ptr::copy_nonoverlapping(self.at(tail + WORD), buffer.as_mut_ptr(), span - WORD);
                buffer.set_len(span - WORD);
                ptr::write_bytes(self.at(tail), 0, span);
            }
            let _ = cursors.fetch_update(AcqRel, Relaxed, |word| {
                let head = Cursors::unpack(word)?.head;
                Some(if head == next { 0 } else { Cursors { head, tail: next }.pack() })
            });
            if next != 0 {
                read(buffer);
            }
            tail = next;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_bytes(ring: &Ring) -> Vec<u8> {
        let mut seen = Vec::new();
        ring.drain(&mut Vec::new(), |bytes| seen.push(bytes[0]));
        seen
    }

    #[test]
    fn concurrent_writers_keep_their_order_and_content() {
        let (ring, file) = Ring::create().unwrap();
        let reader = Ring::map(file.as_fd()).unwrap();
        let mut counts = [0u32; 3];
        std::thread::scope(|scope| {
            for writer in 0..3u8 {
                let ring = &ring;
                scope.spawn(move || {
                    for index in 0..1000usize {
                        let fill = |bytes: &mut [u8]| {
                            bytes.fill(index as u8);
                            bytes[0] = writer;
                        };
                        while !ring.push(8 + index * 104, fill) {
                            std::thread::yield_now();
                        }
                    }
                });
            }
            while counts != [1000; 3] {
                reader.drain(&mut Vec::new(), |bytes| {
                    let count = &mut counts[usize::from(bytes[0])];
                    assert_eq!(bytes.len(), 8 + *count as usize * 104);
                    assert!(bytes[1..].iter().all(|&byte| byte == *count as u8));
                    *count += 1;
                });
            }
        });
    }

    #[test]
    fn a_full_ring_refuses_and_then_wraps() {
        let (ring, _file) = Ring::create().unwrap();
        let push = |mark: u8| ring.push(CAPACITY / 4, |bytes| bytes[0] = mark);
        assert!(push(1) && push(2) && push(3) && !push(4));
        let mut accepted = Vec::new();
        ring.drain(&mut Vec::new(), |bytes| accepted.push(bytes[0] < 3 && push(bytes[0] + 4)));
        assert_eq!(accepted, [false, true, false]);
        assert_eq!(first_bytes(&ring), [6]);
        assert_eq!(ring.control().cursors.load(Relaxed), 0, "an empty ring starts again at its first page");
    }

    #[test]
    fn an_unfinished_span_holds_back_later_ones() {
        let (ring, _file) = Ring::create().unwrap();
        ring.push(8, |outer| {
            outer[0] = 1;
            ring.push(8, |inner| inner[0] = 2);
            assert_eq!(first_bytes(&ring), []);
        });
        assert_eq!(first_bytes(&ring), [1, 2]);
    }

    #[test]
    fn corrupt_cursors_and_lengths_yield_nothing() {
        let (ring, _file) = Ring::create().unwrap();
        for cursors in [u64::MAX, 3 << 32, 64 << 32, (CAPACITY as u64) << 32] {
            for length in [7, 72, 1 << 40, WRAP] {
                ring.control().cursors.store(cursors, Relaxed);
                ring.first_word(0).store(length, Relaxed);
                assert_eq!(first_bytes(&ring), []);
            }
        }
    }

    #[test]
    fn an_unsealed_file_is_refused() {
        assert!(Ring::map(std::fs::File::open("/dev/zero").unwrap().as_fd()).is_err());
    }
}
