//! How the agent writes a record, without allocating. `record` has the matching reader.
//!
//! A record is a [`Head`], then for some kinds a capture: thread, time, registers, the stack, the number of frozen
//! chunks, and for each its `sp`, `bottom` and words. Numbers are 8 bytes, and a byte string is its length
//! followed by its bytes.

/// The variants of [`Record`](crate::Record).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Cpu = 1,
    Alloc,
    Live,
    Lock,
    Note,
    Finished,
    Spark,
    /// Its head is followed by the thread.
    Span,
    Tag,
    Heap,
    /// Followed by a [`Message`](crate::device::Message).
    Device,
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
    /// The size of a capture without its stack's bytes and its chunks.
    pub const CAPTURE_SIZE: usize = (2 + 17 + 2) * 8;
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
