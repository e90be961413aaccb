//! How to find a caller's pc, sp and bp from the registers and the stack at one instruction.

use super::abi::{CALL_BYTES, Register};
use super::registers::Registers;
use crate::{Cursor, Entered, Failure, Stack};

/// A value in terms of the sampled registers and stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Unknown,
    /// `register + offset`
    Sum(Register, i32),
    /// The word at `register + offset`.
    Loaded(Register, i32),
    /// That word plus some bytes.
    LoadedSum(Register, i32, i16),
    /// The word at that sum.
    LoadedTwice(Register, i32, i16),
}

impl Value {
    pub const fn of(register: Register) -> Self {
        Self::Sum(register, 0)
    }

    pub fn plus(self, bytes: i64) -> Self {
        match self {
            Self::Sum(register, offset) => {
                let sum = i32::try_from(bytes.saturating_add(offset.into()));
                sum.map_or(Self::Unknown, |offset| Self::Sum(register, offset))
            }
            _ if bytes == 0 => self,
            Self::Loaded(register, offset) => Self::LoadedSum(register, offset, 0).plus(bytes),
            Self::LoadedSum(register, offset, added) => {
                let sum = i16::try_from(bytes.saturating_add(added.into()));
                sum.map_or(Self::Unknown, |added| Self::LoadedSum(register, offset, added))
            }
            Self::Unknown | Self::LoadedTwice(..) => Self::Unknown,
        }
    }

    /// The word at this address.
    pub(super) fn loaded(self) -> Self {
        match self {
            Self::Sum(register, offset) => Self::Loaded(register, offset),
            Self::Loaded(register, offset) => Self::LoadedTwice(register, offset, 0),
            Self::LoadedSum(register, offset, bytes) => Self::LoadedTwice(register, offset, bytes),
            Self::Unknown | Self::LoadedTwice(..) => Self::Unknown,
        }
    }

    #[inline]
    pub fn evaluate(self, registers: &Registers, stack: &Stack<'_>) -> Result<u64, Failure> {
        let sum = |register, offset: i32| {
            registers.get(register).map(|base| base.wrapping_add_signed(offset.into())).ok_or(Failure::BadFrame)
        };
        match self {
            Self::Unknown => Err(Failure::BadFrame),
            Self::Sum(register, offset) => sum(register, offset),
            Self::Loaded(register, offset) => stack.word(sum(register, offset)?),
            Self::LoadedSum(register, offset, bytes) => {
                Ok(stack.word(sum(register, offset)?)?.wrapping_add_signed(bytes.into()))
            }
            Self::LoadedTwice(register, offset, bytes) => {
                stack.word(stack.word(sum(register, offset)?)?.wrapping_add_signed(bytes.into()))
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recipe {
    pub pc: Value,
    pub sp: Value,
    pub bp: Value,
}

impl Recipe {
    /// Just after a call, or just before a return.
    pub const FRAMELESS: Self = Self {
        pc: match Register::LINK {
            Some(link) => Value::of(link),
            None => Value::Loaded(Register::SP, 0),
        },
        sp: Value::Sum(Register::SP, CALL_BYTES),
        bp: Value::of(Register::BP),
    };

    /// A frame that ends in the saved bp and the return address, with bp pointing at those.
    pub const FRAME_POINTER: Self = Self {
        pc: Value::Loaded(Register::BP, 8),
        sp: Value::Sum(Register::BP, 16),
        bp: Value::Loaded(Register::BP, 0),
    };

    /// Like [`Self::FRAME_POINTER`], while the frame pointer is kept at `register + offset`.
    pub const fn saved_frame_pointer(register: Register, offset: i32) -> Self {
        Self {
            pc: Value::LoadedTwice(register, offset, 8),
            sp: Value::LoadedSum(register, offset, 16),
            bp: Value::LoadedTwice(register, offset, 0),
        }
    }

    /// A frame of `bytes` that ends in the saved bp and the return address.
    pub const fn fixed(bytes: i32) -> Self {
        Self {
            pc: Value::Loaded(Register::SP, bytes - 8),
            sp: Value::Sum(Register::SP, bytes),
            bp: Value::Loaded(Register::SP, bytes - 16),
        }
    }

    /// A simulation leaves each loop at once. If a loop lowers the stack pointer, as OpenSSL's SHA-2 does, the caller's
    /// saved stack pointer is nearer than it finds. These recipes look for it in each nearer word, and then in that one.
    pub(crate) fn for_any_trip_count(self) -> impl Iterator<Item = Self> {
        let furthest = if let Value::LoadedSum(Register::SP, offset, _) = self.sp { offset } else { 0 };
        let nearer = (0..furthest).step_by(8).map(move |nearer| {
            let moved = |value| match value {
                Value::LoadedSum(Register::SP, at, bytes) if at == furthest => {
                    Value::LoadedSum(Register::SP, nearer, bytes)
                }
                Value::LoadedTwice(Register::SP, at, bytes) if at == furthest => {
                    Value::LoadedTwice(Register::SP, nearer, bytes)
                }
                other => other,
            };
            Self { pc: moved(self.pc), sp: moved(self.sp), bp: moved(self.bp) }
        });
        nearer.chain([self])
    }

    pub fn has_smaller_frame_than(&self, other: &Self) -> bool {
        matches!((self.sp, other.sp), (Value::Sum(Register::SP, own), Value::Sum(Register::SP, others)) if own < others)
    }

    #[inline]
    pub fn caller(&self, registers: &Registers, stack: &Stack<'_>, entered: Entered) -> Result<Cursor, Failure> {
        let (pc, sp) = (self.pc.evaluate(registers, stack)?, self.sp.evaluate(registers, stack)?);
        if sp < registers.sp() {
            return Err(Failure::BadFrame);
        }
        let mut caller = *registers;
        match entered {
            Entered::FromNative => caller.keep_callee_saved(),
            _ => caller.forget(),
        }
        caller.place(pc, sp, self.bp.evaluate(registers, stack).ok());
        Ok(Cursor { registers: caller, entered })
    }
}
