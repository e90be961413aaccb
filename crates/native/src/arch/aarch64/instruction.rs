//! A decoded instruction: where it leads, and which memory and registers it touches.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{self, InstDecoder, Opcode, Operand, SIMDSizeCode, SizeCode};

use super::abi::Register;

pub const BYTES: u64 = 4;

#[derive(Clone, Copy)]
pub struct Instruction {
    pub address: u64,
    /// Invalid for one that the decoder does not know, as those of SVE.
    pub opcode: Opcode,
    pub operands: [Operand; 4],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Jump(u64),
    Branch(u64),
    JumpTo(Register),
    /// None through a register.
    Call(Option<u64>),
    Return,
    Trap,
}

/// A load or a store, at `base + offset + index`.
#[derive(Clone, Copy)]
pub struct Access {
    pub base: Register,
    pub offset: i64,
    /// An [`Operand::RegShift`].
    pub index: Option<Operand>,
    /// What is added to the base afterwards: an immediate or a register.
    pub write_back: Option<Operand>,
    pub is_store: bool,
}

/// The general register that an operand names, if it is not the zero register.
pub fn general(operand: Operand) -> Option<Register> {
    match operand {
        Operand::Register(_, number @ ..31) | Operand::RegisterOrSP(_, number) => Some(Register(number as u8)),
        _ => None,
    }
}

/// The width of a register operand.
pub fn bytes_of(operand: Operand) -> usize {
    match operand {
        Operand::SIMDRegister(SIMDSizeCode::Q, _) => 16,
        Operand::Register(SizeCode::W, _)
        | Operand::RegisterOrSP(SizeCode::W, _)
        | Operand::SIMDRegister(SIMDSizeCode::S, _) => 4,
        _ => 8,
    }
}

pub fn immediate(operand: Operand) -> Option<i64> {
    match operand {
        Operand::Immediate(value) => Some(value.into()),
        Operand::Imm64(value) => Some(value as i64),
        Operand::ImmShift(value, shift) => Some(i64::from(value) << shift),
        Operand::Register(_, 31) | Operand::RegShift(_, _, _, 31) => Some(0),
        _ => None,
    }
}

/// `bytes` start with an instruction, at `address`.
pub fn decode(bytes: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
    bytes.as_chunks::<4>().0.iter().zip(0..).map(move |(word, index)| {
        let decoded = InstDecoder::default().decode(&mut U8Reader::new(word));
        let a64::Instruction { opcode, operands } = decoded.unwrap_or_default();
        Instruction { address: address.wrapping_add(index * BYTES), opcode, operands }
    })
}

impl Instruction {
    pub fn trap(address: u64) -> Self {
        Self { address, opcode: Opcode::UDF, operands: [Operand::Nothing; 4] }
    }

    pub fn next(&self) -> u64 {
        self.address.wrapping_add(BYTES)
    }

    pub fn flow(&self) -> Flow {
        use Opcode::*;
        let target = || {
            let offset = |operand: &Operand| if let Operand::PCOffset(bytes) = *operand { Some(bytes) } else { None };
            self.address.wrapping_add_signed(self.operands.iter().find_map(offset).unwrap_or(0))
        };
        match self.opcode {
            B => Flow::Jump(target()),
            Bcc(_) | BCcc(_) | CBZ | CBNZ | TBZ | TBNZ => Flow::Branch(target()),
            BR | BRAA | BRAAZ | BRAB | BRABZ => general(self.operands[0]).map_or(Flow::Trap, Flow::JumpTo),
            BL => Flow::Call(Some(target())),
            BLR | BLRAA | BLRAAZ | BLRAB | BLRABZ => Flow::Call(None),
            RET | RETAA | RETAB => Flow::Return,
            UDF | BRK | HLT | DCPS1 | DCPS2 | DCPS3 => Flow::Trap,
            _ => Flow::Next,
        }
    }

    fn is_plain_store(&self) -> bool {
        use Opcode::*;
        matches!(self.opcode, STR | STRB | STRH | STRW | STUR | STURB | STURH | STP | STNP | ST1 | ST2 | ST3 | ST4)
            || matches!(self.opcode, STLR | STLRB | STLRH | STLUR | STLURB | STLURH)
    }

    /// Which operand gets the result of an atomic update or of an exclusive store.
    fn result_of_update(&self) -> Option<usize> {
        use Opcode::*;
        match self.opcode {
            STXR | STXRB | STXRH | STXP | STLXR | STLXRB | STLXRH | STLXP | CAS(_) | CASB(_) | CASH(_) | CASP(_) => {
                Some(0)
            }
            SWP(_) | SWPB(_) | SWPH(_) | LDADD(_) | LDADDB(_) | LDADDH(_) | LDCLR(_) | LDCLRB(_) | LDCLRH(_) => Some(1),
            LDSET(_) | LDSETB(_) | LDSETH(_) | LDEOR(_) | LDEORB(_) | LDEORH(_) => Some(1),
            LDSMAX(_) | LDSMIN(_) | LDUMAX(_) | LDUMIN(_) => Some(1),
            _ => None,
        }
    }

    pub fn access(&self) -> Option<Access> {
        let is_store = self.is_plain_store() || self.result_of_update().is_some();
        let step = |bytes: i32| Some(Operand::Imm64(i64::from(bytes) as u64)).filter(|_| bytes != 0);
        let (base, offset, index, write_back) = self.operands.iter().find_map(|&operand| match operand {
            Operand::RegPreIndex(base, bytes, writes) => Some((base, bytes, None, step(bytes).filter(|_| writes))),
            Operand::RegPostIndex(base, bytes) => Some((base, 0, None, step(bytes))),
            Operand::RegPostIndexReg(base, other) => Some((base, 0, None, Some(Operand::Register(SizeCode::X, other)))),
            Operand::RegRegOffset(base, index, size, style, shift) => {
                Some((base, 0, Some(Operand::RegShift(style, shift, size, index)), None))
            }
            _ => None,
        })?;
        Some(Access { base: Register(base as u8), offset: offset.into(), index, write_back, is_store })
    }

    /// The general registers that get a result, without a base that is written back.
    pub fn destinations(&self) -> [Option<Register>; 2] {
        use Opcode::*;
        let [first, second, ..] = self.operands.map(general);
        match self.opcode {
            _ if self.flow() != Flow::Next || self.is_plain_store() => [None; 2],
            CCMP | CCMN | MSR | SYS(_) => [None; 2],
            LDP | LDPSW | LDNP | LDXP | LDAXP => [first, second],
            _ => [general(self.operands[self.result_of_update().unwrap_or(0)]), None],
        }
    }
}
