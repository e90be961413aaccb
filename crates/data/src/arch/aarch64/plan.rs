//! All that the code says about the samples at one pc, worked out once.

use std::fs;

use ascribe_native::arch::Register;
use ascribe_native::arch::instruction::Access;

use super::effects::{address_terms, increment, result, sum, writes};
use super::listing::Listing;
use crate::arch::access::{Operand, Plan};
use crate::arch::expression::{Expression, Operation};

/// How many instructions are looked at after a pc or an access.
const LOOKAHEAD: usize = 12;
const MOST_UPCOMING: usize = 2;
const LONGEST_HISTORY: usize = 48;
const LONGEST_LOOP: usize = 2000;
const DEEPEST: u32 = 6;

/// Where timer interrupts land.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Processor {
    Plain,
    /// QEMU without hardware support takes interrupts only between blocks of code.
    Emulated,
}

impl Processor {
    pub fn of_this_machine() -> Self {
        let text = fs::read_to_string("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1").unwrap_or_default();
        let implementer = u64::from_str_radix(text.trim().trim_start_matches("0x"), 16).map(|it| it >> 24 & 0xff);
        // The architecture reserves zero for software.
        if implementer == Ok(0) { Self::Emulated } else { Self::Plain }
    }
}

fn as_sampled(register: Register) -> Expression {
    Expression::Register(register.0)
}

impl Listing {
    /// The value of `register` just before the instruction at `index`, given the registers before that at `sampled`.
    fn value(&self, register: Register, index: usize, sampled: usize, depth: u32) -> Expression {
        let is_writer = |&other: &usize| writes(&self.instructions[other], register);
        let Some(last) = (index.min(sampled)..index.max(sampled)).rfind(is_writer) else { return as_sampled(register) };
        if depth == DEEPEST {
            return Expression::Unknown;
        }
        let before = |at: usize| move |other: Register| self.value(other, at, sampled, depth + 1);
        if last >= index
            && let Some(step @ Expression::Constant(_)) = increment(&self.instructions[last], register, &as_sampled)
            && (index..last).all(|other| !is_writer(&other))
        {
            return as_sampled(register).with(Operation::Subtract, step);
        }
        let writer = if last < index { Some(last) } else { self.history(index).take(LONGEST_HISTORY).find(is_writer) };
        writer.and_then(|it| result(&self.instructions[it], register, &before(it))).unwrap_or(Expression::Unknown)
    }

    /// The address register that the instruction loads.
    fn lost_register(&self, index: usize) -> Option<Register> {
        let instruction = &self.instructions[index];
        let terms = address_terms(&instruction.access()?, &as_sampled);
        let is_used = |register: &Register| {
            let without = |other| if other == *register { Expression::Unknown } else { as_sampled(other) };
            instruction.access().is_some_and(|access| address_terms(&access, &without) != terms)
        };
        instruction.destinations().into_iter().flatten().find(is_used)
    }

    /// The instructions that run from `index` on if no branch is taken.
    fn straight_from(&self, index: usize) -> impl Iterator<Item = usize> {
        (index..self.len()).take(LOOKAHEAD).take_while(|&next| self.falls_through(next))
    }

    /// How far the address moves in a turn of its loop, where only increments change its registers.
    fn stride(&self, index: usize, access: &Access) -> Option<(Expression, u64)> {
        let body = &self.instructions[self.innermost_loop(index).filter(|body| body.len() <= LONGEST_LOOP)?];
        let writers = |register| body.iter().filter(move |it| writes(it, register));
        let fixed =
            |register| if writers(register).next().is_none() { as_sampled(register) } else { Expression::Unknown };
        let step = |register| {
            let steps: Option<Vec<_>> = writers(register).map(|it| increment(it, register, &fixed)).collect();
            steps.map_or(Expression::Unknown, sum)
        };
        let [base, scaled_index, _] = address_terms(access, &step);
        let opcode = self.instructions[index].opcode;
        let is_alike = |other: Access| (other.base, other.index) == (access.base, access.index);
        let copies = body.iter().filter(|it| it.opcode == opcode && it.access().is_some_and(is_alike)).count();
        Some((sum([base, scaled_index]), copies as u64))
    }

    fn operand(&self, index: usize, sampled: usize) -> Option<Operand> {
        let instruction = &self.instructions[index];
        let (access, lost) = (instruction.access()?, self.lost_register(index));
        let place = |it: Access| (it.base, it.offset, it.index);
        let updates = |later: usize| {
            self.instructions[later].access().is_some_and(|it| it.is_store && place(it) == place(access))
        };
        let is_chase = |lost| {
            let follows_link =
                |other: usize| !writes(&self.instructions[other], lost) || self.lost_register(other) == Some(lost);
            self.innermost_loop(index).is_some_and(|mut body| body.all(follows_link))
        };
        Some(Operand {
            instruction: instruction.address,
            terms: address_terms(&access, &|register| self.value(register, index, sampled, 0)),
            after: lost.filter(|_| index < sampled).map(|_| address_terms(&access, &as_sampled)),
            next: None,
            is_chase: lost.is_some_and(is_chase),
            is_write: access.is_store || lost.is_none() && self.straight_from(index + 1).any(updates),
            is_thread_local: false,
            stride: self.stride(index, &access),
        })
    }

    /// A core may take an interrupt just after a stalled access, or give the access up and take it there.
    pub fn plan(&self, pc: u64, processor: Processor, _code: &dyn Fn(u64, usize) -> Vec<u8>) -> Plan {
        let Some(sampled) = self.index_of(pc) else { return Plan::default() };
        let operand = |index| self.operand(index, sampled);
        if processor == Processor::Emulated {
            let is_local = |&index: &usize| self.instructions[index].access().is_some_and(|it| it.base == Register::SP);
            let first = self.straight_from(sampled).filter(|it| !is_local(it)).find_map(operand);
            return Plan { blamed: first.into_iter().collect(), is_ahead: true, upcoming: Vec::new() };
        }
        let previous = self.history(sampled).next().and_then(operand);
        let losing = self.straight_from(sampled).filter(|&index| self.lost_register(index).is_some());
        Plan {
            is_ahead: previous.is_none(),
            blamed: previous.or_else(|| operand(sampled)).into_iter().collect(),
            upcoming: losing.take(MOST_UPCOMING).filter_map(operand).collect(),
        }
    }
}
