//! The copy of a stack that came with a sample.

use crate::Failure;

/// No frame is larger. An address this far past the copy is a wrong guess, not a sign of a deeper stack.
const LARGEST_FRAME: u64 = 16 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Stack<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
}

impl Stack<'_> {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.bytes.len() as u64)
    }

    #[inline]
    pub fn word(&self, address: u64) -> Result<u64, Failure> {
        let offset = address.wrapping_sub(self.start);
        match self.bytes.get(offset as usize..).and_then(|rest| rest.first_chunk()) {
            Some(word) => Ok(u64::from_le_bytes(*word)),
            None if offset < self.bytes.len() as u64 + LARGEST_FRAME => Err(Failure::Cut),
            None => Err(Failure::BadFrame),
        }
    }

    /// The word that lies `index` words from `address`.
    #[inline]
    pub fn slot(&self, address: u64, index: i64) -> Result<u64, Failure> {
        self.word(address.wrapping_add_signed(index.wrapping_mul(8)))
    }
}
