//! Copies the calling thread's chain of interpreter frames. All of it is async-signal-safe.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use ascribe_wire::chain::{self, Chain, DESCRIBED_BITS, LARGEST_COPY, Spec};

use crate::{arch, memory};

/// That many threads can hold a copy at once. Only the pages that copies have used take memory.
const BUFFER_COUNT: usize = 32;

struct Buffer(UnsafeCell<[u8; LARGEST_COPY]>);

// SAFETY: only the thread that has set a buffer's flag uses it.
unsafe impl Sync for Buffer {}

static BUFFERS: [Buffer; BUFFER_COUNT] = [const { Buffer(UnsafeCell::new([0; LARGEST_COPY])) }; BUFFER_COUNT];
static IS_TAKEN: [AtomicBool; BUFFER_COUNT] = [const { AtomicBool::new(false) }; BUFFER_COUNT];
/// Hashes of the code that has been described, with the reader that has got it.
static DESCRIBED: [AtomicU64; 1 << DESCRIBED_BITS] = [const { AtomicU64::new(0) }; 1 << DESCRIBED_BITS];

/// Each of the recorder's walkers keeps its own names of code.
#[derive(Clone, Copy)]
pub enum Reader {
    Samples,
    Heap,
    Devices,
    /// The copy is only compared, and needs no names.
    Nobody,
}

pub struct ChainCopy {
    buffer: usize,
    len: usize,
}

fn is_new(reader: u64, identity: u64) -> bool {
    let hash = chain::mix(identity, reader);
    DESCRIBED[(hash >> (64 - DESCRIBED_BITS)) as usize].swap(hash, Relaxed) != hash
}

impl ChainCopy {
    /// None for a thread that runs none of the interpreter's frames.
    pub fn of_this_thread(spec: &Spec, reader: Reader) -> Option<Self> {
        Self::of_interrupted(spec, None, reader)
    }

    pub fn of_interrupted(spec: &Spec, pc: Option<u64>, reader: Reader) -> Option<Self> {
        let mut pages = memory::CheckedPages::default();
        let mut read = |address: u64, buffer: &mut [u8]| pages.copy(address as usize, buffer);
        let frame = spec.youngest_frame(arch::thread_pointer() as u64, pc, &mut read)?;
        let buffer = IS_TAKEN.iter().position(|is_taken| !is_taken.swap(true, Acquire))?;
        let mut copy = Self { buffer, len: 0 };
        let key = (memory::thread_id() as u64) << 8 | reader as u64;
        let is_new = |identity| !matches!(reader, Reader::Nobody) && is_new(key, identity);
        // SAFETY: this thread has set the flag.
        copy.len = spec.copy(frame, &mut read, is_new, unsafe { &mut *BUFFERS[buffer].0.get() });
        Some(copy)
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the flag stays set while this lives.
        let bytes = unsafe { &*BUFFERS[self.buffer].0.get() };
        &bytes[..self.len]
    }

    pub fn hash(&self) -> u64 {
        Chain::parse(self.bytes()).map_or(0, |chain| chain.hash())
    }
}

impl Drop for ChainCopy {
    fn drop(&mut self) {
        IS_TAKEN[self.buffer].store(false, Release);
    }
}

/// The threads that held buffers do not exist in a forked child.
pub fn on_fork() {
    for is_taken in &IS_TAKEN {
        is_taken.store(false, Relaxed);
    }
}
