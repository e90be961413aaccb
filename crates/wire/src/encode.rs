//! How the agent writes a record, without allocating. `record` has the matching reader.
//!
//! A record is a [`Head`], then for some kinds a capture: thread, time, registers, the stack, the chain, the number of
//! frozen chunks, and for each its `sp`, `bottom` and words. Numbers are 8 bytes, and a byte string is its length
//! followed by its bytes.

use crate::arch::Registers;

/// The variants of [`Record`](crate::Record).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Cpu = 1,
    Alloc,
    Live,
    Lock,
    Note,
    Finished,
    Engine,
    /// Its head is followed by the thread, and by the virtual thread or zero.
    Span,
    Tag,
    Heap,
    /// Followed by a [`Message`](crate::device::Message).
    Device,
    /// Its value and detail are the start and end of the code, and the time follows.
    Unloaded,
    /// Its value is the time, and its detail the thread.
    Timed,
    /// Its value is the port.
    JvmCall,
    /// Its detail is the object.
    Freed,
    /// Its detail is the address, and its text one of [`crate::native`]'s kinds.
    NativeAlloc,
    /// Its detail is the address, and its value the length of an unmapped range, or zero.
    NativeFreed,
    /// Its detail is the wait's key.
    Parked,
    /// Its value is a [`VirtualChange`](crate::VirtualChange) and its detail the key. The carrier and the time follow.
    Virtual,
    /// Its text is the lock's class, the holder's name and its frames, each ended by a zero byte.
    Holder,
    /// Its value is a weak reference to the array, its detail the object's id, and its text the field that gets it.
    LargeArray,
}

/// The fields that every record starts with.
#[derive(Clone, Copy, Debug)]
pub struct Head<'a> {
    pub kind: Kind,
    /// A weight, in bytes or nanoseconds.
    pub value: u64,
    /// An object's id, a wait's length or a note's code.
    pub detail: u64,
    /// A class name or a note's message.
    pub text: &'a str,
}

impl Head<'_> {
    pub fn size(&self) -> usize {
        4 * 8 + self.text.len()
    }
}

/// Fills a buffer from its start. It panics if the buffer is too small.
pub struct Encoder<'a> {
    rest: &'a mut [u8],
}

impl<'a> Encoder<'a> {
    /// The size of a capture without its stack's bytes, its chain's and its chunks.
    pub const CAPTURE_SIZE: usize = size_of::<Registers>() + 5 * 8;
    /// The size of a chunk without its words.
    pub const CHUNK_SIZE: usize = 3 * 8;

    pub fn new(buffer: &'a mut [u8]) -> Encoder<'a> {
        Encoder { rest: buffer }
    }

    /// Changes the time of an encoded capture.
    pub fn set_capture_time(capture: &mut [u8], time: u64) {
        Encoder::new(&mut capture[8..]).numbers(&[time]);
    }

    fn advance(&mut self, size: usize) -> &'a mut [u8] {
        let (taken, rest) = std::mem::take(&mut self.rest).split_at_mut(size);
        self.rest = rest;
        taken
    }

    /// Appends what another encoder wrote.
    pub fn raw(&mut self, bytes: &[u8]) {
        self.advance(bytes.len()).copy_from_slice(bytes);
    }

    pub fn numbers(&mut self, numbers: &[u64]) {
        for number in numbers {
            self.raw(&number.to_le_bytes());
        }
    }

    /// Appends a byte string of at most `limit` bytes. `fill` writes it in place and returns its length.
    pub fn bytes(&mut self, limit: usize, fill: impl FnOnce(&mut [u8]) -> usize) {
        let prefix = self.advance(8);
        let length = fill(&mut self.rest[..limit]).min(limit);
        prefix.copy_from_slice(&(length as u64).to_le_bytes());
        self.advance(length);
    }

    pub fn head(&mut self, head: &Head) {
        self.numbers(&[head.kind as u64, head.value, head.detail, head.text.len() as u64]);
        self.raw(head.text.as_bytes());
    }
}
