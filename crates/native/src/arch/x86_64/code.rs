//! What x86-64's instructions do in a simulation.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind};

use super::abi::Register;
use super::machine::{Machine, Moment, Successors};
use super::recipe::Value;
use crate::Memory;

const WINDOW: usize = 512;
const LONGEST_INSTRUCTION: usize = 15;

fn general(register: iced_x86::Register) -> Option<Register> {
    /// DWARF numbers, in the order of the instruction encoding.
    const NUMBERS: [u8; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    register.is_gpr().then(|| NUMBERS.get(register.full_register().number()).copied().map(Register))?
}

fn whole_register(instruction: &Instruction, operand: u32) -> Option<Register> {
    general(instruction.op_register(operand)).filter(|_| instruction.op_register(operand).is_gpr64())
}

impl Machine {
    fn address(&self, instruction: &Instruction) -> Value {
        let base =
            general(instruction.memory_base()).filter(|_| instruction.memory_index() == iced_x86::Register::None);
        base.map_or(Value::Unknown, |base| self.get(base).plus(instruction.memory_displacement64() as i64))
    }

    fn operand(&self, instruction: &Instruction, operand: u32) -> Value {
        match instruction.op_kind(operand) {
            OpKind::Register => {
                whole_register(instruction, operand).map_or(Value::Unknown, |register| self.get(register))
            }
            OpKind::Memory => self.load(self.address(instruction)),
            _ => Value::Unknown,
        }
    }

    fn pop(&mut self) -> Value {
        let value = self.on_stack(0);
        self.set(Register::SP, self.get(Register::SP).plus(8));
        value
    }

    fn push(&mut self, value: Value) {
        self.set(Register::SP, self.get(Register::SP).plus(-8));
        self.store(self.get(Register::SP), value);
    }

    pub(super) fn execute(&mut self, instruction: &Instruction) {
        let immediate = || instruction.try_immediate(1).ok().map(|immediate| immediate as i64);
        let result = match instruction.mnemonic() {
            Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Bt | Mnemonic::Nop => return,
            Mnemonic::Push => return self.push(self.operand(instruction, 0)),
            Mnemonic::Pushfq => return self.push(Value::Unknown),
            Mnemonic::Pop | Mnemonic::Popfq => self.pop(),
            Mnemonic::Leave => {
                self.set(Register::SP, self.frame_pointer());
                let saved = self.pop();
                return self.set(Register::BP, saved);
            }
            Mnemonic::Call => return self.call(),
            Mnemonic::Mov if instruction.op0_kind() == OpKind::Memory => {
                return self.store(self.address(instruction), self.operand(instruction, 1));
            }
            Mnemonic::Mov => self.operand(instruction, 1),
            Mnemonic::Lea => self.address(instruction),
            Mnemonic::Add => immediate().map_or(Value::Unknown, |bytes| self.operand(instruction, 0).plus(bytes)),
            Mnemonic::Sub => immediate().map_or(Value::Unknown, |bytes| self.operand(instruction, 0).plus(-bytes)),
            _ => Value::Unknown,
        };
        if let Some(destination) = general(instruction.op0_register()) {
            self.set(destination, if instruction.op0_register().is_gpr64() { result } else { Value::Unknown });
        }
    }
}

/// Decodes instructions through a window, so that most cost no read.
pub(super) struct Code<'a> {
    memory: &'a dyn Memory,
    start: u64,
    window: Vec<u8>,
}

impl<'a> Code<'a> {
    pub fn new(memory: &'a dyn Memory) -> Self {
        Self { memory, start: 0, window: Vec::new() }
    }

    pub fn at(&mut self, pc: u64) -> Instruction {
        if pc.wrapping_sub(self.start) >= self.window.len().saturating_sub(LONGEST_INSTRUCTION) as u64 {
            (self.start, self.window) = (pc, self.memory.up_to(pc, WINDOW));
        }
        Decoder::with_ip(64, &self.window[(pc - self.start) as usize..], pc, DecoderOptions::NONE).decode()
    }

    pub fn moment(&mut self, instruction: &Instruction, bounds: &Range<u64>) -> Moment {
        let registers = (whole_register(instruction, 0), whole_register(instruction, 1));
        match (instruction.flow_control(), instruction.mnemonic()) {
            (FlowControl::Exception | FlowControl::Interrupt, _) | (_, Mnemonic::Hlt) => Moment::DeadEnd,
            (FlowControl::Return, _) => Moment::Return,
            (FlowControl::UnconditionalBranch, _) if !bounds.contains(&instruction.near_branch_target()) => {
                Moment::JumpAway
            }
            (FlowControl::IndirectBranch, _) => registers.0.map_or(Moment::JumpAway, Moment::JumpTo),
            (_, Mnemonic::Call) => {
                let next = self.at(instruction.next_ip());
                let unwinds = next.mnemonic() == Mnemonic::Pop || whole_register(&next, 0) == Some(Register::SP);
                Moment::Call { returns_to: instruction.next_ip(), unwinds }
            }
            (_, Mnemonic::Mov) if registers == (Some(Register::BP), Some(Register::SP)) => Moment::Enter,
            (_, Mnemonic::Leave) => Moment::Leave,
            _ => Moment::Other,
        }
    }
}

pub(super) fn successors(instruction: &Instruction) -> Successors {
    let (next, target) = (instruction.next_ip(), instruction.near_branch_target());
    match instruction.flow_control() {
        FlowControl::UnconditionalBranch => Successors { next: target, branch: None },
        FlowControl::ConditionalBranch => Successors { next, branch: Some(target) },
        _ => Successors { next, branch: None },
    }
}

/// Whether the instruction before `address` can be a call.
pub fn follows_call(memory: &dyn Memory, address: u64) -> bool {
    const LONGEST_CALL: usize = 8;
    let Some(before) = memory.bytes(address.wrapping_sub(LONGEST_CALL as u64), LONGEST_CALL) else { return false };
    (2..=LONGEST_CALL).any(|len| {
        let instruction = Decoder::new(64, &before[LONGEST_CALL - len..], DecoderOptions::NONE).decode();
        instruction.mnemonic() == Mnemonic::Call && instruction.len() == len
    })
}
