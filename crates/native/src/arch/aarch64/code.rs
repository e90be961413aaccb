//! What aarch64's instructions do in a simulation.

use std::ops::Range;

use yaxpeax_arm::armv8::a64::{Opcode, Operand, ShiftStyle, SizeCode};

use super::abi::Register;
use super::instruction::{Access, BYTES, Flow, Instruction, bytes_of, decode, general, immediate};
use super::machine::{Machine, Moment, Successors};
use super::recipe::Value;
use crate::Memory;

const WINDOW: usize = 512;
/// The linker's veneers and PLT entries jump through these.
const VENEER_REGISTERS: [Register; 2] = [Register(16), Register(17)];

fn is_sum(instruction: &Instruction, destination: Register, source: Register) -> bool {
    let [first, second, ..] = instruction.operands.map(general);
    instruction.opcode == Opcode::ADD && (first, second) == (Some(destination), Some(source))
}

impl Machine {
    fn operand(&self, operand: Operand) -> Value {
        let register = match operand {
            Operand::RegShift(ShiftStyle::LSL, 0, SizeCode::X, number @ ..31) => Some(Register(number as u8)),
            _ => general(operand).filter(|_| bytes_of(operand) == 8),
        };
        register.map_or(Value::Unknown, |register| self.get(register))
    }

    fn access(&mut self, instruction: &Instruction, access: Access) {
        let base = self.get(access.base);
        let address = if access.index.is_some() { Value::Unknown } else { base.plus(access.offset) };
        let count = match instruction.opcode {
            Opcode::LDR | Opcode::LDUR | Opcode::STR | Opcode::STUR => 1,
            Opcode::LDP | Opcode::STP => 2,
            _ => 0,
        };
        if !access.is_store || count == 0 {
            for register in instruction.destinations().into_iter().flatten() {
                self.set(register, Value::Unknown);
            }
        }
        for (index, &operand) in instruction.operands[..count].iter().enumerate() {
            let slot = address.plus((index * bytes_of(operand)) as i64);
            if access.is_store {
                self.store(slot, self.operand(operand));
            } else if let Some(register) = general(operand).filter(|_| bytes_of(operand) == 8) {
                self.set(register, self.load(slot));
            }
        }
        if let Some(step) = access.write_back {
            self.set(access.base, immediate(step).map_or(Value::Unknown, |bytes| base.plus(bytes)));
        }
    }

    pub(super) fn execute(&mut self, instruction: &Instruction) {
        if let Flow::Call(_) = instruction.flow() {
            return self.call();
        }
        if let Some(access) = instruction.access() {
            return self.access(instruction, access);
        }
        let ([Some(destination), _], [first, left, right, _]) = (instruction.destinations(), instruction.operands)
        else {
            return;
        };
        let is_leaving = is_sum(instruction, Register::SP, Register::BP);
        let source = if is_leaving { self.frame_pointer() } else { self.operand(left) };
        let result = match (instruction.opcode, immediate(right)) {
            _ if bytes_of(first) != 8 => Value::Unknown,
            (Opcode::ADD, Some(bytes)) => source.plus(bytes),
            (Opcode::SUB, Some(bytes)) => source.plus(-bytes),
            (Opcode::ORR, None) if immediate(left) == Some(0) => self.operand(right),
            // The stack pointer is always aligned so, and so is a copy of it.
            (Opcode::AND, Some(-16)) => match source {
                Value::Sum(Register::SP, offset) => Value::Sum(Register::SP, offset & -16),
                _ => source,
            },
            // Signing changes only bits that a walk strips.
            (Opcode::PACIA | Opcode::PACIZA | Opcode::AUTIA | Opcode::AUTIZA | Opcode::XPACI, _) => return,
            _ => Value::Unknown,
        };
        self.set(destination, result);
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
        if pc.wrapping_sub(self.start) >= self.window.len() as u64 {
            (self.start, self.window) = (pc, self.memory.up_to(pc, WINDOW));
        }
        decode(&self.window[(pc - self.start) as usize..], pc).next().unwrap_or(Instruction::trap(pc))
    }

    /// `adrp`, `add` and `br` reach what is too far for a plain jump.
    fn is_far_jump(&mut self, jump: &Instruction, target: Register) -> bool {
        let first = self.at(jump.address.wrapping_sub(2 * BYTES));
        first.opcode == Opcode::ADRP && first.destinations()[0] == Some(target)
    }

    pub fn moment(&mut self, instruction: &Instruction, bounds: &Range<u64>) -> Moment {
        match instruction.flow() {
            Flow::Trap => Moment::DeadEnd,
            Flow::Return => Moment::Return,
            Flow::Jump(target) if !bounds.contains(&target) => Moment::JumpAway,
            Flow::JumpTo(it) if VENEER_REGISTERS.contains(&it) || self.is_far_jump(instruction, it) => Moment::JumpAway,
            Flow::JumpTo(target) => Moment::JumpTo(target),
            Flow::Call(_) => {
                let next = self.at(instruction.next());
                let pops = next.access().is_some_and(|it| it.base == Register::SP && it.write_back.is_some());
                let unwinds = pops || next.destinations()[0] == Some(Register::SP);
                Moment::Call { returns_to: instruction.next(), unwinds }
            }
            _ if is_sum(instruction, Register::BP, Register::SP) => Moment::Enter,
            _ if is_sum(instruction, Register::SP, Register::BP) => Moment::Leave,
            _ => Moment::Other,
        }
    }
}

pub(super) fn successors(instruction: &Instruction) -> Successors {
    match instruction.flow() {
        Flow::Jump(target) => Successors { next: target, branch: None },
        Flow::Branch(target) => Successors { next: instruction.next(), branch: Some(target) },
        _ => Successors { next: instruction.next(), branch: None },
    }
}

/// Whether the instruction before `address` is a call.
pub fn follows_call(memory: &dyn Memory, address: u64) -> bool {
    let before = memory.up_to(address.wrapping_sub(BYTES), BYTES as usize);
    address.is_multiple_of(BYTES) && decode(&before, 0).any(|it| matches!(it.flow(), Flow::Call(_)))
}
