//! The shared, immutable bytes of a file or a decompressed section.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::ops::{Deref, Range};
use std::sync::Arc;

use memmap2::{Mmap, UncheckedAdvice};

/// Larger files are mapped, so that only the pages in use take memory.
const LARGEST_COPIED: u64 = 1 << 20;

enum Storage {
    Copied(Vec<u8>),
    Mapped(Mmap),
}

#[derive(Clone)]
pub struct Bytes(Arc<Storage>);

impl Bytes {
    pub fn of_file(file: &File) -> io::Result<Self> {
        Self::copied_up_to(LARGEST_COPIED, file)
    }

    /// A copy takes memory, but neither keeps a deleted file on its disk nor changes with it.
    pub fn copied_up_to(largest: u64, file: &File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        if metadata.len() <= largest.max(LARGEST_COPIED) {
            // No further than its length: a file may grow, and some of /proc claim none and never end.
            let mut bytes = Vec::with_capacity(metadata.len() as usize);
            file.take(metadata.len()).read_to_end(&mut bytes)?;
            return Ok(bytes.into());
        }
        // SAFETY: the mapping's place and length are fixed, and readers check every offset against that length. So a
        // file that is rewritten in place gives wrong values, and no access outside it. The recorder also survives one
        // that is cut short.
        Ok(Self(Arc::new(Storage::Mapped(unsafe { Mmap::map(file)? }))))
    }

    pub fn is_mapped(&self) -> bool {
        matches!(*self.0, Storage::Mapped(_))
    }

    /// Leaves a mapped file's pages to the page cache, until they are read again.
    pub fn shed_pages(&self) {
        if let Storage::Mapped(map) = &*self.0 {
            // SAFETY: the mapping is read-only and of a file, so its pages come back with the same content.
            let _ = unsafe { map.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
    }

    /// The part at `offset`, cut short at the end of the bytes.
    pub(crate) fn clamp(&self, offset: u64, len: u64) -> Range<usize> {
        let limit = |position: u64| position.min(self.len() as u64) as usize;
        limit(offset)..limit(offset.saturating_add(len))
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Arc::new(Storage::Copied(bytes)))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &*self.0 {
            Storage::Copied(bytes) => bytes,
            Storage::Mapped(mapping) => mapping,
        }
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} bytes", self.len())
    }
}

// SAFETY: the bytes lie behind the `Arc`, and keep their address while it lives.
unsafe impl gimli::StableDeref for Bytes {}
// SAFETY: a clone shares the same `Arc`.
unsafe impl gimli::CloneStableDeref for Bytes {}
