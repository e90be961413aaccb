//! A value in terms of a sample's registers and of memory.

use ascribe_native::arch::{Register, Registers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expression {
    Unknown,
    Constant(u64),
    /// As the sample has it, by DWARF number.
    Register(u8),
    Load {
        address: Box<Self>,
        bytes: usize,
    },
    /// The low `bytes`, extended.
    Low {
        value: Box<Self>,
        bytes: usize,
        is_signed: bool,
    },
    Binary(Operation, Box<Self>, Box<Self>),
    /// Two ways to the same value.
    Either(Box<Self>, Box<Self>),
}

/// The sum of the terms that are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partial {
    Whole(u64),
    /// What is missing is scaled or narrow, as an index is.
    WithoutIndex(u64),
    /// What is missing may be the pointer.
    Nothing,
}

impl Partial {
    pub fn whole(self) -> Option<u64> {
        if let Self::Whole(value) = self { Some(value) } else { None }
    }
}

impl Expression {
    pub const ZERO: Self = Self::Constant(0);

    pub fn with(self, operation: Operation, other: Self) -> Self {
        match (operation, &self, &other) {
            (Operation::Add | Operation::Subtract, _, Self::Constant(0)) => self,
            (Operation::Add, Self::Constant(0), _) => other,
            (Operation::Multiply, _, Self::Constant(1)) => self,
            (Operation::Multiply | Operation::ShiftLeft, Self::Constant(0), _) => self,
            _ => Self::Binary(operation, self.into(), other.into()),
        }
    }

    pub fn low(self, bytes: usize, is_signed: bool) -> Self {
        if bytes >= 8 { self } else { Self::Low { value: self.into(), bytes, is_signed } }
    }

    /// `read` gives a number of so many bytes from an address.
    pub fn evaluate(&self, registers: &Registers, read: &dyn Fn(u64, usize) -> Option<u64>) -> Partial {
        use Partial::{Nothing, Whole, WithoutIndex};
        let of = |part: &Self| part.evaluate(registers, read);
        match self {
            Self::Unknown => Nothing,
            Self::Constant(value) => Whole(*value),
            Self::Register(number) => registers.get(Register(*number)).map_or(Nothing, Whole),
            Self::Load { address, bytes } => of(address).whole().and_then(|at| read(at, *bytes)).map_or(Nothing, Whole),
            Self::Low { value, bytes, is_signed } => of(value).whole().map_or(WithoutIndex(0), |value| {
                let unused = 64 - 8 * *bytes as u32;
                Whole(if *is_signed { ((value << unused) as i64 >> unused) as u64 } else { value << unused >> unused })
            }),
            Self::Either(first, second) => of(first).whole().map_or_else(|| of(second), Whole),
            Self::Binary(operation, left, right) => match (operation, of(left), of(right)) {
                (_, Whole(left), Whole(right)) => Whole(match operation {
                    Operation::Add => left.wrapping_add(right),
                    Operation::Subtract => left.wrapping_sub(right),
                    Operation::Multiply => left.wrapping_mul(right),
                    Operation::And => left & right,
                    Operation::Or => left | right,
                    Operation::Xor => left ^ right,
                    Operation::ShiftRightSigned => (left as i64).wrapping_shr(right as u32) as u64,
                    Operation::ShiftLeft => left.wrapping_shl(right as u32),
                    Operation::ShiftRight => left.wrapping_shr(right as u32),
                }),
                (Operation::Add, Whole(left) | WithoutIndex(left), Whole(right) | WithoutIndex(right)) => {
                    WithoutIndex(left.wrapping_add(right))
                }
                (Operation::Subtract, Whole(left) | WithoutIndex(left), Whole(right) | WithoutIndex(right)) => {
                    WithoutIndex(left.wrapping_sub(right))
                }
                // A mask with the top bit aligns a pointer.
                (Operation::And, _, Whole(mask)) if (mask as i64) < 0 => Nothing,
                (Operation::Add | Operation::Subtract | Operation::Or | Operation::Xor, ..) => Nothing,
                _ => WithoutIndex(0),
            },
        }
    }
}
