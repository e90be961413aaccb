//! What a register held at one instruction, given what all of them hold at another close by.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use super::Listing;
use super::listing::number;
use crate::arch::expression::{Expression, Operation};

const DEEPEST: u32 = 10;
const LONGEST_HISTORY: usize = 48;

pub(super) fn has_same_operand(one: &Instruction, other: &Instruction) -> bool {
    let parts = |it: &Instruction| (it.memory_base(), it.memory_index(), it.memory_displacement64());
    parts(one) == parts(other)
}

pub(super) fn is_store(instruction: &Instruction) -> bool {
    let only_reads = matches!(instruction.mnemonic(), Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Bt | Mnemonic::Nop);
    instruction.op_count() > 0 && instruction.op0_kind() == OpKind::Memory && !only_reads
}

pub(super) fn immediate(instruction: &Instruction, operand: u32) -> Option<u64> {
    (operand < instruction.op_count()).then(|| instruction.try_immediate(operand).ok())?
}

/// The base register, the index register times its scale, and the displacement.
pub(super) fn address_terms(instruction: &Instruction, value: &dyn Fn(Register) -> Expression) -> [Expression; 3] {
    let term = |register| match register {
        Register::None | Register::RIP => Expression::ZERO,
        _ => value(register),
    };
    let scale = Expression::Constant(instruction.memory_index_scale().into());
    // The decoder has added the address of the next instruction to a displacement from it.
    let displacement = Expression::Constant(instruction.memory_displacement64());
    [term(instruction.memory_base()), term(instruction.memory_index()).with(Operation::Multiply, scale), displacement]
}

pub(super) fn sum(terms: impl IntoIterator<Item = Expression>) -> Expression {
    terms.into_iter().fold(Expression::ZERO, |sum, term| sum.with(Operation::Add, term))
}

#[derive(Clone, Copy)]
pub(super) struct Slicer<'a> {
    pub listing: &'a Listing,
    /// The instruction that was about to run when the registers were copied.
    pub sampled: usize,
    pub depth: u32,
}

impl Slicer<'_> {
    fn between(self, index: usize) -> std::ops::Range<usize> {
        index.min(self.sampled)..index.max(self.sampled)
    }

    /// The value of `register` just before the instruction at `index`.
    pub fn value(self, register: Register, index: usize) -> Expression {
        let is_high_byte = matches!(register, Register::AH | Register::BH | Register::CH | Register::DH);
        let Some(full) = number(register).filter(|_| !is_high_byte) else { return Expression::Unknown };
        let writes = |&other: &usize| self.listing.writes(other, full);
        let value = match self.between(index).rfind(writes) {
            None => Expression::Register(full),
            Some(_) if self.depth == DEEPEST => Expression::Unknown,
            Some(later) => {
                let history = || self.listing.history(index).take(LONGEST_HISTORY).find(writes);
                let writer = if later < index { Some(later) } else { history() };
                let deeper = Self { depth: self.depth + 1, ..self };
                writer.and_then(|writer| deeper.result(writer, full)).unwrap_or(Expression::Unknown)
            }
        };
        value.low(register.size(), false)
    }

    pub fn address_terms(self, index: usize) -> [Expression; 3] {
        address_terms(&self.listing.instructions[index], &|register| self.value(register, index))
    }

    /// What was last stored in the frame's slot that the instruction at `index` loads.
    fn stored(self, index: usize) -> Option<Expression> {
        let (instructions, load) = (&self.listing.instructions, &self.listing.instructions[index]);
        let frame =
            number(load.memory_base()).filter(|_| matches!(load.memory_base(), Register::RBP | Register::RSP))?;
        let mut history =
            self.listing.history(index).take(LONGEST_HISTORY).take_while(|&it| !self.listing.writes(it, frame));
        let store = history.find(|&it| is_store(&instructions[it]) && has_same_operand(&instructions[it], load))?;
        let is_whole_copy = instructions[store].mnemonic() == Mnemonic::Mov
            && instructions[store].memory_size().size() == load.memory_size().size()
            && load.memory_index() == Register::None;
        is_whole_copy.then(|| self.operand(store, 1))
    }

    fn operand(self, index: usize, operand: u32) -> Expression {
        let instruction = &self.listing.instructions[index];
        match instruction.op_kind(operand) {
            OpKind::Register => self.value(instruction.op_register(operand), index),
            OpKind::Memory => {
                let overwrites = |other: &Instruction| is_store(other) && has_same_operand(other, instruction);
                let is_stale = self.listing.instructions[self.between(index)].iter().any(overwrites);
                let bytes = instruction.memory_size().size().min(8);
                let load = Expression::Load { address: sum(self.address_terms(index)).into(), bytes };
                let load = if is_stale || instruction.has_segment_prefix() { Expression::Unknown } else { load };
                match self.stored(index) {
                    Some(stored) => Expression::Either(load.into(), stored.into()),
                    None => load,
                }
                .low(bytes, false)
            }
            _ => immediate(instruction, operand).map_or(Expression::Unknown, Expression::Constant),
        }
    }

    /// What the instruction at `index` leaves in the register `full`.
    fn result(self, index: usize, full: u8) -> Option<Expression> {
        let instruction = &self.listing.instructions[index];
        if instruction.mnemonic() == Mnemonic::Cdqe {
            return Some(self.value(Register::EAX, index).low(4, true));
        }
        let target = Some(instruction.op0_register()).filter(|&it| number(it) == Some(full) && it.size() >= 4)?;
        let operand = |operand| self.operand(index, operand);
        let binary = |operation| operand(0).with(operation, operand(1));
        let value = match instruction.mnemonic() {
            Mnemonic::Mov | Mnemonic::Movzx => operand(1),
            Mnemonic::Movsx | Mnemonic::Movsxd if instruction.op1_kind() == OpKind::Memory => {
                operand(1).low(instruction.memory_size().size(), true)
            }
            Mnemonic::Movsx | Mnemonic::Movsxd => operand(1).low(instruction.op1_register().size(), true),
            Mnemonic::Lea => sum(self.address_terms(index)),
            Mnemonic::Add => binary(Operation::Add),
            Mnemonic::Sub => binary(Operation::Subtract),
            Mnemonic::And => binary(Operation::And),
            Mnemonic::Shl => binary(Operation::ShiftLeft),
            Mnemonic::Shr => binary(Operation::ShiftRight),
            Mnemonic::Imul if instruction.op_count() == 2 => binary(Operation::Multiply),
            Mnemonic::Imul if instruction.op_count() == 3 => operand(1).with(Operation::Multiply, operand(2)),
            Mnemonic::Inc => operand(0).with(Operation::Add, Expression::Constant(1)),
            Mnemonic::Dec => operand(0).with(Operation::Subtract, Expression::Constant(1)),
            Mnemonic::Xor if instruction.op1_register() == target => Expression::ZERO,
            Mnemonic::Xor => binary(Operation::Xor),
            Mnemonic::Or => binary(Operation::Or),
            Mnemonic::Sar => operand(0).low(target.size(), true).with(Operation::ShiftRightSigned, operand(1)),
            _ => Expression::Unknown,
        };
        Some(value.low(target.size(), false))
    }
}
