//! How far an access's address moves in one turn of the loop around it.

use std::ops::Range;

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use super::Listing;
use super::listing::number;
use super::slice::{address_terms, has_same_operand, immediate, is_store, sum};
use crate::arch::expression::{Expression, Operation};

const DEEPEST: u32 = 10;
const LONGEST_LOOP: usize = 2000;

#[derive(Clone, Copy)]
struct Loop<'a> {
    listing: &'a Listing,
    body: &'a Range<usize>,
    depth: u32,
}

/// The bytes for each turn, and the number of accesses that an unrolled turn spreads them over.
pub(super) fn of(listing: &Listing, index: usize) -> Option<(Expression, u64)> {
    let (body, access) = (listing.innermost_loop(index)?, &listing.instructions[index]);
    let step = (body.len() <= LONGEST_LOOP).then(|| Loop { listing, body: &body, depth: 0 }.address_step(index))?;
    let parts = |it: &Instruction| (it.code(), it.memory_base(), it.memory_index());
    let copies = listing.instructions[body].iter().filter(|other| parts(other) == parts(access)).count();
    Some((step, copies as u64))
}

impl Loop<'_> {
    fn writers(self, register: Register) -> impl DoubleEndedIterator<Item = usize> + Clone {
        let full = number(register);
        self.body.clone().filter(move |&index| full.is_some_and(|full| self.listing.writes(index, full)))
    }

    fn stores_to(self, load: Instruction) -> impl Iterator<Item = usize> {
        let instructions = &self.listing.instructions;
        self.body.clone().filter(move |&it| is_store(&instructions[it]) && has_same_operand(&instructions[it], &load))
    }

    /// A register's value, if the loop leaves it alone.
    fn fixed_register(self, register: Register) -> Expression {
        let full = number(register).filter(|_| self.writers(register).next().is_none());
        full.map_or(Expression::Unknown, |full| Expression::Register(full).low(register.size(), true))
    }

    /// An operand's value, if the loop leaves it alone.
    fn fixed(self, index: usize, operand: u32) -> Option<Expression> {
        let instruction = &self.listing.instructions[index];
        match instruction.op_kind(operand) {
            OpKind::Register => Some(self.fixed_register(instruction.op_register(operand))),
            OpKind::Memory if self.stores_to(*instruction).next().is_none() => {
                let address = sum(address_terms(instruction, &|register| self.fixed_register(register)));
                let bytes = instruction.memory_size().size().min(8);
                Some(Expression::Load { address: address.into(), bytes }.low(bytes, true))
            }
            _ => immediate(instruction, operand).map(Expression::Constant),
        }
        .filter(|value| *value != Expression::Unknown)
    }

    /// What the instruction adds to its first operand, if that is all that it does.
    fn increment(self, index: usize) -> Option<Expression> {
        let instruction = &self.listing.instructions[index];
        let is_own_offset = number(instruction.memory_base()) == number(instruction.op0_register())
            && instruction.memory_index() == Register::None;
        match instruction.mnemonic() {
            Mnemonic::Add => self.fixed(index, 1),
            Mnemonic::Sub => Some(Expression::ZERO.with(Operation::Subtract, self.fixed(index, 1)?)),
            Mnemonic::Inc => Some(Expression::Constant(1)),
            Mnemonic::Dec => Some(Expression::Constant(u64::MAX)),
            Mnemonic::Lea if is_own_offset => Some(Expression::Constant(instruction.memory_displacement64())),
            _ => None,
        }
    }

    fn increments(self, writers: impl Iterator<Item = usize>) -> Option<Expression> {
        writers.map(|index| self.increment(index)).collect::<Option<Vec<_>>>().map(sum)
    }

    fn address_step(self, index: usize) -> Expression {
        let instruction = &self.listing.instructions[index];
        let step = |register| self.register_step(register, index).unwrap_or(Expression::Unknown);
        let [base, scaled_index, _] = address_terms(instruction, &step);
        sum([base, scaled_index])
    }

    fn operand_step(self, index: usize, operand: u32) -> Option<Expression> {
        let instruction = &self.listing.instructions[index];
        match instruction.op_kind(operand) {
            OpKind::Register => self.register_step(instruction.op_register(operand), index),
            // Unoptimised code keeps its counters and pointers in memory.
            OpKind::Memory if self.address_step(index) == Expression::ZERO => {
                self.increments(self.stores_to(*instruction))
            }
            OpKind::Memory => None,
            _ => Some(Expression::ZERO),
        }
    }

    /// How much more `register` holds before the instruction at `index` than it did a turn earlier.
    fn register_step(self, register: Register, index: usize) -> Option<Expression> {
        number(register).filter(|_| self.depth < DEEPEST)?;
        if let Some(step) = self.increments(self.writers(register)) {
            return Some(step);
        }
        let mut writers = self.writers(register);
        let writer = writers.clone().rfind(|&writer| writer < index).or_else(|| writers.next_back())?;
        let (deeper, instruction) = (Self { depth: self.depth + 1, ..self }, &self.listing.instructions[writer]);
        let step = |operand| deeper.operand_step(writer, operand);
        let product = |moving, fixed| Some(step(moving)?.with(Operation::Multiply, self.fixed(writer, fixed)?));
        match instruction.mnemonic() {
            Mnemonic::Cdqe => deeper.register_step(Register::EAX, writer),
            Mnemonic::Mov | Mnemonic::Movsxd => step(1),
            Mnemonic::Lea => Some(deeper.address_step(writer)),
            Mnemonic::Add => Some(step(0)?.with(Operation::Add, step(1)?)),
            Mnemonic::Sub => Some(step(0)?.with(Operation::Subtract, step(1)?)),
            Mnemonic::Shl => Some(step(0)?.with(Operation::ShiftLeft, self.fixed(writer, 1)?)),
            Mnemonic::Imul if instruction.op_count() == 2 => product(0, 1),
            Mnemonic::Imul if instruction.op_count() == 3 => product(1, 2),
            _ => None,
        }
    }
}
