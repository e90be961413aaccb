//! All that the code says about the samples at one pc, worked out once.

use std::arch::x86_64::__cpuid;

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::listing::{is_write, number};
use super::slice::{Slicer, address_terms, has_same_operand, is_store};
use super::{Listing, stride};
use crate::arch::access::{Operand, Plan};
use crate::arch::expression::Expression;

/// How many instructions are looked at after a pc or an access.
const LOOKAHEAD: usize = 12;
const MOST_UPCOMING: usize = 2;

/// Where timer interrupts land.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Processor {
    Plain,
    /// Intel's retire a comparison and its branch as one.
    Fusing,
    /// QEMU without hardware support takes interrupts only between blocks of code.
    Emulated,
}

impl Processor {
    pub fn of_this_machine() -> Self {
        const HYPERVISOR: u32 = 0x4000_0000;
        #[allow(unused_unsafe, reason = "it is a safe function in newer versions of Rust")]
        // SAFETY: every x86-64 processor has the instruction, and answers any leaf.
        let signature = |leaf| unsafe { __cpuid(leaf) }.ebx.to_le_bytes();
        match (&signature(HYPERVISOR), &signature(0)) {
            (b"TCGT", _) => Self::Emulated,
            (_, b"Genu") => Self::Fusing,
            _ => Self::Plain,
        }
    }
}

/// How an instruction uses the memory operand that it names. Pushes and returns name none.
fn memory_access(instruction: &Instruction) -> Option<OpAccess> {
    let operand = (0..instruction.op_count()).find(|&operand| instruction.op_kind(operand) == OpKind::Memory)?;
    match (instruction.mnemonic(), InstructionInfoFactory::new().info(instruction).op_access(operand)) {
        (
            Mnemonic::Prefetcht0
            | Mnemonic::Prefetcht1
            | Mnemonic::Prefetcht2
            | Mnemonic::Prefetchnta
            | Mnemonic::Prefetchw,
            _,
        ) => Some(OpAccess::Read),
        (_, OpAccess::None | OpAccess::NoMemAccess) => None,
        (_, access) => (instruction.flow_control() == FlowControl::Next).then_some(access),
    }
}

fn string_operands(instruction: &Instruction) -> Vec<Operand> {
    let operand = |position| {
        let register = match instruction.op_kind(position) {
            OpKind::MemorySegRSI => Register::RSI,
            OpKind::MemoryESRDI => Register::RDI,
            _ => return None,
        };
        Some(Operand {
            instruction: instruction.ip(),
            terms: [Expression::Register(number(register)?), Expression::ZERO, Expression::ZERO],
            after: None,
            next: None,
            is_chase: false,
            is_write: register == Register::RDI && position == 0,
            is_thread_local: false,
            stride: None,
        })
    };
    (0..instruction.op_count()).filter_map(operand).collect()
}

impl Listing {
    /// The address register that the instruction overwrites.
    fn lost_register(&self, index: usize) -> Option<u8> {
        let instruction = &self.instructions[index];
        memory_access(instruction)?;
        let mut registers = [instruction.memory_base(), instruction.memory_index()].into_iter().filter_map(number);
        registers.find(|&register| self.writes(index, register))
    }

    /// The instructions that run from `index` on if no branch is taken.
    fn straight_from(&self, index: usize) -> impl Iterator<Item = usize> {
        (index..self.len()).take(LOOKAHEAD).take_while(|&next| self.falls_through(next))
    }

    fn is_chase(&self, index: usize, lost: u8) -> bool {
        let load = &self.instructions[index];
        let follows_link = |other: usize| self.lost_register(other) == Some(lost);
        let is_all_links = |body: std::ops::Range<usize>| body.filter(|&it| self.writes(it, lost)).all(follows_link);
        let is_alike = |other: &&Instruction| {
            let shape = |it: &Instruction| (it.code(), it.memory_displacement64(), it.memory_index_scale());
            shape(other) == shape(load)
        };
        let neighbours = &self.instructions[index.saturating_sub(LOOKAHEAD)..self.len().min(index + LOOKAHEAD)];
        // Fewer are as likely to be `a->first->first`.
        let is_unrolled = load.memory_displacement64() != 0 && neighbours.iter().filter(is_alike).count() >= 4;
        let is_stored_back = |feeder: usize| {
            let source = &self.instructions[feeder];
            let is_back = |it: &Instruction| {
                is_store(it) && number(it.op1_register()) == Some(lost) && has_same_operand(it, source)
            };
            memory_access(source).is_some() && self.instructions.get(index + 1).is_some_and(is_back)
        };
        is_unrolled
            || self.innermost_loop(index).is_some_and(is_all_links)
            || self.history(index).find(|&other| self.writes(other, lost)).is_some_and(is_stored_back)
    }

    fn operand(&self, index: usize, sampled: usize) -> Option<Operand> {
        let instruction = &self.instructions[index];
        let (access, lost) = (memory_access(instruction)?, self.lost_register(index));
        let updates = |later: usize| {
            is_store(&self.instructions[later]) && has_same_operand(&self.instructions[later], instruction)
        };
        let as_sampled = |register| number(register).map_or(Expression::Unknown, Expression::Register);
        Some(Operand {
            instruction: instruction.ip(),
            terms: Slicer { listing: self, sampled, depth: 0 }.address_terms(index),
            after: lost.filter(|_| index < sampled).map(|_| address_terms(instruction, &as_sampled)),
            next: lost.filter(|_| index < sampled).and_then(|_| self.next_turn(index)),
            is_chase: lost.is_some_and(|lost| self.is_chase(index, lost)),
            is_write: is_write(access) || lost.is_none() && self.straight_from(index + 1).any(updates),
            is_thread_local: matches!(instruction.segment_prefix(), Register::FS | Register::GS),
            stride: stride::of(self, index),
        })
    }

    fn retired_last(&self, sampled: usize, processor: Processor) -> Option<usize> {
        let previous = sampled.checked_sub(1).filter(|_| !self.is_loop_head(sampled));
        let is_fused = |&branch: &usize| {
            let compares = |index: usize| matches!(self.instructions[index].mnemonic(), Mnemonic::Cmp | Mnemonic::Test);
            self.instructions[branch].flow_control() == FlowControl::ConditionalBranch
                && branch.checked_sub(1).is_some_and(compares)
        };
        previous.filter(|_| processor == Processor::Fusing).filter(is_fused).map(|branch| branch - 1).or(previous)
    }

    /// `code` gives so many bytes from an address, for a look into callees.
    pub fn plan(&self, pc: u64, processor: Processor, code: &dyn Fn(u64, usize) -> Vec<u8>) -> Plan {
        let Some(sampled) = self.index_of(pc) else { return Plan::default() };
        let current = &self.instructions[sampled];
        // A string instruction is interrupted while it runs.
        if current.is_string_instruction() && (current.has_rep_prefix() || current.has_repne_prefix()) {
            return Plan { blamed: string_operands(current), ..Plan::default() };
        }
        if processor == Processor::Emulated {
            let is_local =
                |&index: &usize| matches!(self.instructions[index].memory_base(), Register::RSP | Register::RIP);
            let first = self.straight_from(sampled).filter(|it| !is_local(it)).find_map(|it| self.operand(it, sampled));
            return Plan { blamed: first.into_iter().collect(), is_ahead: true, upcoming: Vec::new() };
        }
        let blamed = self.retired_last(sampled, processor).and_then(|index| {
            let operand = self.operand(index, sampled)?;
            let returned = operand.after.as_ref().and_then(|_| self.through_callee(index, code));
            Some(Operand { terms: returned.unwrap_or(operand.terms), ..operand })
        });
        let losing = self.straight_from(sampled).filter(|&index| self.lost_register(index).is_some());
        let upcoming = losing.take(MOST_UPCOMING).filter_map(|index| self.operand(index, sampled));
        Plan { blamed: blamed.into_iter().collect(), is_ahead: false, upcoming: upcoming.collect() }
    }
}
