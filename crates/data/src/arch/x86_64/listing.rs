//! Decoded instructions, with the places where control flow joins.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, OpAccess, Register};
use rustc_hash::FxHashSet;

/// What a call may change, by DWARF number: all but rbx, rbp, rsp and r12 to r15.
const CALLER_SAVED: u16 = 0b0000_1111_0011_0111;
/// Sweeps that start at different bytes fall into step within a few instructions.
const VOTERS: usize = 16;

/// The DWARF number of the general register that `register` is a part of.
pub(super) fn number(register: Register) -> Option<u8> {
    const FIRST_EIGHT: [u8; 8] = [0, 2, 1, 3, 7, 6, 4, 5];
    let number = register.is_gpr().then(|| register.full_register().number())?;
    Some(FIRST_EIGHT.get(number).copied().unwrap_or(number as u8))
}

pub(super) fn is_write(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

pub struct Listing {
    pub(super) instructions: Vec<Instruction>,
    /// For each instruction, a bit for each register that it writes.
    written: Vec<u16>,
    targets: FxHashSet<u64>,
    /// From a loop's head to just past its branch back.
    loops: Vec<Range<usize>>,
}

pub(super) fn decode(bytes: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).into_iter()
}

impl Listing {
    /// Instructions that run one after the other, wherever they lie.
    pub(super) fn straight(instructions: Vec<Instruction>) -> Self {
        let mut factory = InstructionInfoFactory::new();
        let written = instructions.iter().map(|instruction| {
            if matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall) {
                return CALLER_SAVED;
            }
            let writes = factory.info(instruction).used_registers().iter().filter(|used| is_write(used.access()));
            writes.filter_map(|used| number(used.register())).fold(0, |bits, number| bits | 1 << number)
        });
        let written = written.collect();
        Self { instructions, written, targets: FxHashSet::default(), loops: Vec::new() }
    }

    /// `bytes` start with an instruction, at `address`.
    pub fn sweep(bytes: &[u8], address: u64) -> Self {
        let mut listing = Self::straight(decode(bytes, address).collect());
        for index in 0..listing.instructions.len() {
            let branch = listing.instructions[index];
            if matches!(branch.flow_control(), FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch) {
                listing.targets.insert(branch.near_branch_target());
                let head = listing.index_of(branch.near_branch_target()).filter(|&head| head <= index);
                listing.loops.extend(head.map(|head| head..index + 1));
            }
        }
        listing
    }

    /// For code whose function is unknown. x86 cannot be decoded backwards, so sweeps from the first bytes vote on
    /// the instruction that ends at `pc`.
    pub fn around(bytes: &[u8], address: u64, pc: u64) -> Option<Self> {
        let before = bytes.get(..usize::try_from(pc.checked_sub(address)?).ok()?)?;
        let last_of = |skipped: usize| {
            let last = decode(before.get(skipped..)?, address + skipped as u64).last()?;
            (!last.is_invalid()).then_some((last.ip(), skipped))
        };
        let votes: Vec<_> = (0..VOTERS).filter_map(last_of).collect();
        let support = |start: u64| votes.iter().filter(|(other, _)| *other == start).count();
        let &(_, skipped) = votes.iter().max_by_key(|(start, _)| support(*start))?;
        Some(Self::sweep(&bytes[skipped..], address + skipped as u64))
    }

    pub fn len(&self) -> usize {
        self.instructions.len()
    }

    pub fn is_empty(&self) -> bool {
        self.instructions.is_empty()
    }

    /// The last byte of each call to where the call that holds `address` goes.
    pub fn calls_like(&self, address: u64) -> Vec<u64> {
        let target = |call: &Instruction| match call.flow_control() {
            FlowControl::Call => Some(call.near_branch_target()),
            FlowControl::IndirectCall if call.is_ip_rel_memory_operand() => Some(call.ip_rel_memory_address()),
            _ => None,
        };
        let wanted = self.instructions.iter().find(|call| call.next_ip() > address).and_then(target);
        let calls = self.instructions.iter().filter(|call| wanted.is_some() && target(call) == wanted);
        calls.map(|call| call.next_ip() - 1).collect()
    }

    pub(super) fn index_of(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, Instruction::ip).ok()
    }

    pub(super) fn writes(&self, index: usize, register: u8) -> bool {
        self.written[index] & 1 << register != 0
    }

    pub(super) fn falls_through(&self, index: usize) -> bool {
        let instruction = &self.instructions[index];
        !instruction.is_invalid()
            && matches!(instruction.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch)
    }

    /// The instructions that surely ran just before the one at `index`, the latest first.
    pub(super) fn history(&self, index: usize) -> impl Iterator<Item = usize> {
        let leads_on = |&earlier: &usize| {
            self.falls_through(earlier) && !self.targets.contains(&self.instructions[earlier].next_ip())
        };
        (0..index).rev().take_while(leads_on)
    }

    /// Most arrivals at a loop's head come from its branch, and not from the instruction above.
    pub(super) fn is_loop_head(&self, index: usize) -> bool {
        let is_conditional = |end: usize| self.instructions[end - 1].flow_control() == FlowControl::ConditionalBranch;
        self.loops.iter().any(|body| body.start == index && is_conditional(body.end))
    }

    pub(super) fn innermost_loop(&self, index: usize) -> Option<Range<usize>> {
        self.loops.iter().filter(|body| body.contains(&index)).min_by_key(|body| body.len()).cloned()
    }
}
