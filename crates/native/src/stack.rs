//! The copy of a stack that came with a sample.

use std::ops::Range;

use crate::Failure;

/// No frame is larger. An address this far past the copy is a wrong guess, not a sign of a deeper stack.
const LARGEST_FRAME: u64 = 16 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Stack<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
    /// Under a signal handler on an alternate stack: the start and the bytes of the stack that it interrupted.
    pub interrupted: Option<(u64, &'a [u8])>,
}

impl<'a> Stack<'a> {
    pub fn new(start: u64, bytes: &'a [u8]) -> Self {
        Self { start, bytes, interrupted: None }
    }

    #[cold]
    fn word_outside(&self, address: u64) -> Result<u64, Failure> {
        let is_near = address.wrapping_sub(self.start) < self.bytes.len() as u64 + LARGEST_FRAME;
        match self.interrupted.map(|(start, bytes)| Self::new(start, bytes).word(address)) {
            None | Some(Err(Failure::BadFrame)) => Err(if is_near { Failure::Cut } else { Failure::BadFrame }),
            Some(result) => result,
        }
    }

    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.bytes.len() as u64)
    }

    /// None unless all of them have been copied.
    pub fn bytes_at(&self, addresses: Range<u64>) -> Option<&'a [u8]> {
        let offset = |address: u64| Some(address.checked_sub(self.start)? as usize);
        self.bytes.get(offset(addresses.start)?..offset(addresses.end)?)
    }

    #[inline]
    pub fn word(&self, address: u64) -> Result<u64, Failure> {
        let offset = address.wrapping_sub(self.start);
        match self.bytes.get(offset as usize..).and_then(|rest| rest.first_chunk()) {
            Some(word) => Ok(u64::from_le_bytes(*word)),
            None => self.word_outside(address),
        }
    }

    /// The word that lies `index` words from `address`.
    #[inline]
    pub fn slot(&self, address: u64, index: i64) -> Result<u64, Failure> {
        self.word(address.wrapping_add_signed(index.wrapping_mul(8)))
    }
}
