//! Finds the shape of a frame that has no unwind table, by running its code forward on symbolic values until it
//! returns or reaches a state that the caller recognises. One method covers prologues, epilogues and hand-written stubs.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind};
use rustc_hash::FxHashSet;

use super::{Recipe, Register, Value};
use crate::Memory;

const WINDOW: usize = 512;
const LONGEST_INSTRUCTION: usize = 15;

/// The registers and the stack after some instructions, in terms of those before.
#[derive(Clone)]
pub struct Machine {
    registers: [Value; 16],
    stored: Vec<(Value, Value)>,
    /// Instructions run on this path.
    pub executed: usize,
    /// Instructions since the stack pointer last changed.
    pub calm: usize,
}

/// Where a path has got to. The instruction has not run yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Return,
    /// A jump out of the code, or through memory.
    JumpAway,
    JumpTo(Register),
    /// `unwinds` is set if the instruction after the call moves the stack pointer.
    Call {
        returns_to: u64,
        unwinds: bool,
    },
    /// `mov rbp, rsp`
    Enter,
    Leave,
    /// A trap, a loop that has closed, or bytes that are no instruction.
    DeadEnd,
    Other,
}

pub enum Verdict {
    Found(Recipe),
    Continue,
    /// Try another branch.
    Abandon,
}

fn general(register: iced_x86::Register) -> Option<Register> {
    /// DWARF numbers, in the order of the instruction encoding.
    const NUMBERS: [u8; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    register.is_gpr().then(|| NUMBERS.get(register.full_register().number()).copied().map(Register))?
}

fn whole_register(instruction: &Instruction, operand: u32) -> Option<Register> {
    general(instruction.op_register(operand)).filter(|_| instruction.op_register(operand).is_gpr64())
}

impl Machine {
    pub fn get(&self, register: Register) -> Value {
        self.registers[usize::from(register.0)]
    }

    fn set(&mut self, register: Register, value: Value) {
        self.registers[usize::from(register.0)] = value;
        if register == Register::SP {
            self.calm = 0;
        }
    }

    fn load(&self, address: Value) -> Value {
        let Value::Sum(register, offset) = address else { return Value::Unknown };
        let stored = self.stored.iter().rev().find(|(at, _)| *at == address);
        stored.map_or(Value::Loaded(register, offset), |&(_, value)| value)
    }

    /// The word that lies `bytes` above the stack pointer.
    pub fn on_stack(&self, bytes: i64) -> Value {
        self.load(self.get(Register::SP).plus(bytes))
    }

    /// The caller, if the return address is on top of the stack.
    pub fn frameless(&self) -> Recipe {
        Recipe { pc: self.on_stack(0), sp: self.get(Register::SP).plus(8), bp: self.get(Register::BP) }
    }

    /// The caller, if the stack pointer is at the bottom of a [`Recipe::fixed`] frame.
    pub fn fixed(&self, bytes: i32) -> Recipe {
        let bytes = i64::from(bytes);
        Recipe { pc: self.on_stack(bytes - 8), sp: self.get(Register::SP).plus(bytes), bp: self.on_stack(bytes - 16) }
    }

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
        self.stored.push((self.get(Register::SP), value));
    }

    fn execute(&mut self, instruction: &Instruction) {
        self.executed += 1;
        self.calm += 1;
        let immediate = || instruction.try_immediate(1).ok().map(|immediate| immediate as i64);
        let result = match instruction.mnemonic() {
            Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Bt | Mnemonic::Nop => return,
            Mnemonic::Push => return self.push(self.operand(instruction, 0)),
            Mnemonic::Pushfq => return self.push(Value::Unknown),
            Mnemonic::Pop | Mnemonic::Popfq => self.pop(),
            Mnemonic::Leave => {
                // Code that saves and restores all registers gets its own frame pointer back from the stack.
                let is_reloaded = matches!(self.get(Register::BP), Value::Loaded(..));
                self.set(Register::SP, if is_reloaded { Value::of(Register::BP) } else { self.get(Register::BP) });
                let saved = self.pop();
                return self.set(Register::BP, saved);
            }
            Mnemonic::Call => {
                let clobbered = (0..16).map(Register).filter(|register| !register.survives_calls());
                return clobbered
                    .filter(|&register| register != Register::SP)
                    .for_each(|it| self.set(it, Value::Unknown));
            }
            Mnemonic::Mov if instruction.op0_kind() == OpKind::Memory => {
                return self.stored.push((self.address(instruction), self.operand(instruction, 1)));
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
struct Code<'a> {
    memory: &'a dyn Memory,
    start: u64,
    window: Vec<u8>,
}

impl Code<'_> {
    fn at(&mut self, pc: u64) -> Instruction {
        if pc.wrapping_sub(self.start) >= self.window.len().saturating_sub(LONGEST_INSTRUCTION) as u64 {
            (self.start, self.window) = (pc, self.memory.up_to(pc, WINDOW));
        }
        Decoder::with_ip(64, &self.window[(pc - self.start) as usize..], pc, DecoderOptions::NONE).decode()
    }

    fn moment(&mut self, instruction: &Instruction, bounds: &Range<u64>) -> Moment {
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

/// Follows the paths from `pc` inside `bounds`, the fall-through first, for `budget` instructions in all. `judge` sees
/// each instruction before it runs.
pub fn simulate(
    memory: &dyn Memory,
    bounds: Range<u64>,
    pc: u64,
    budget: usize,
    mut judge: impl FnMut(Moment, &Machine) -> Verdict,
) -> Option<Recipe> {
    let mut code = Code { memory, start: 0, window: Vec::new() };
    let registers = std::array::from_fn(|number| Value::of(Register(number as u8)));
    let mut paths = vec![(pc, Machine { registers, stored: Vec::new(), executed: 0, calm: 0 })];
    let mut seen = FxHashSet::with_capacity_and_hasher(128, Default::default());
    while let Some((mut pc, mut machine)) = paths.pop() {
        while seen.len() < budget {
            let instruction = code.at(pc);
            let is_new = bounds.contains(&pc) && seen.insert(pc);
            let moment = if is_new { code.moment(&instruction, &bounds) } else { Moment::DeadEnd };
            match (judge(moment, &machine), moment) {
                (Verdict::Found(recipe), _) => return Some(recipe),
                (Verdict::Abandon, _)
                | (_, Moment::Return | Moment::JumpAway | Moment::JumpTo(_) | Moment::DeadEnd) => break,
                (Verdict::Continue, _) => machine.execute(&instruction),
            }
            pc = instruction.next_ip();
            match instruction.flow_control() {
                FlowControl::UnconditionalBranch => pc = instruction.near_branch_target(),
                FlowControl::ConditionalBranch if bounds.contains(&instruction.near_branch_target()) => {
                    paths.push((instruction.near_branch_target(), machine.clone()));
                }
                _ => {}
            }
        }
    }
    None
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Snapshot;

    fn recipe_at(code: &[u8], offset: u64) -> Option<Recipe> {
        let mut memory = Snapshot::default();
        memory.insert(0x1000, code);
        simulate(&memory, 0x1000..0x1000 + code.len() as u64, 0x1000 + offset, 100, |moment, machine| match moment {
            Moment::Return => Verdict::Found(machine.frameless()),
            _ => Verdict::Continue,
        })
    }

    #[test]
    fn every_stop_in_a_function_with_a_fixed_frame() {
        // push rbp; sub rsp, 16; xor ebp, ebp; add rsp, 16; pop rbp; ret
        let code = [0x55, 0x48, 0x83, 0xec, 0x10, 0x31, 0xed, 0x48, 0x83, 0xc4, 0x10, 0x5d, 0xc3];
        let expected = [Recipe::FRAMELESS, Recipe::fixed(16), Recipe::fixed(32), Recipe::fixed(16), Recipe::FRAMELESS];
        assert_eq!([0, 1, 5, 11, 12].map(|offset| recipe_at(&code, offset)), expected.map(Some));
    }

    #[test]
    fn a_realigned_stack_is_left_through_the_frame_pointer() {
        // push rbp; mov rbp, rsp; and rsp, -32; again: dec eax; je out; jmp again; out: leave; ret
        let code = [0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xe4, 0xe0, 0xff, 0xc8, 0x74, 0x02, 0xeb, 0xfa, 0xc9, 0xc3];
        assert_eq!(recipe_at(&code, 0), Some(Recipe::FRAMELESS));
        assert_eq!(recipe_at(&code, 8), Some(Recipe::FRAME_POINTER));
    }

    #[test]
    fn an_endless_loop_has_no_recipe() {
        assert_eq!(recipe_at(&[0xeb, 0xfe], 0), None);
    }
}
