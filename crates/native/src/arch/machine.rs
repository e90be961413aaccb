//! The state of a simulation, whatever the processor.

use super::abi::{CALL_BYTES, Register};
use super::recipe::{Recipe, Value};

const GENERAL_REGISTERS: u8 = Register::PC.0;

/// The registers and the stack after some instructions, in terms of those before.
#[derive(Clone)]
pub struct Machine {
    registers: [Value; GENERAL_REGISTERS as usize],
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
    /// The frame pointer is set from the stack pointer.
    Enter,
    /// The stack pointer is set from the frame pointer.
    Leave,
    /// A trap, a loop that has closed, or bytes that are no instruction.
    DeadEnd,
    Other,
}

/// Where the paths go on after an instruction.
pub(super) struct Successors {
    pub next: u64,
    pub branch: Option<u64>,
}

impl Machine {
    pub(super) fn new() -> Self {
        let registers = std::array::from_fn(|number| Value::of(Register(number as u8)));
        Self { registers, stored: Vec::new(), executed: 0, calm: 0 }
    }

    pub fn get(&self, register: Register) -> Value {
        self.registers[usize::from(register.0)]
    }

    pub(super) fn set(&mut self, register: Register, value: Value) {
        self.registers[usize::from(register.0)] = value;
        if register == Register::SP {
            self.calm = 0;
        }
    }

    pub(super) fn load(&self, address: Value) -> Value {
        let stored = self.stored.iter().rev().find(|(at, _)| *at == address && address != Value::Unknown);
        stored.map_or(address.loaded(), |&(_, value)| value)
    }

    /// The word that lies `bytes` above the stack pointer.
    pub fn on_stack(&self, bytes: i64) -> Value {
        self.load(self.get(Register::SP).plus(bytes))
    }

    pub(super) fn store(&mut self, address: Value, value: Value) {
        self.stored.push((address, value));
    }

    pub(super) fn call(&mut self) {
        for register in (0..GENERAL_REGISTERS).map(Register) {
            if !register.survives_calls() && register != Register::SP {
                self.set(register, Value::Unknown);
            }
        }
    }

    /// The stack pointer after it was set from the frame pointer.
    pub(super) fn frame_pointer(&self) -> Value {
        match self.get(Register::BP) {
            // Code that saves and restores all registers gets its own frame pointer back from the stack.
            Value::Loaded(..) => Value::of(Register::BP),
            value => value,
        }
    }

    /// The caller, if the return address is where the call has left it.
    pub fn frameless(&self) -> Recipe {
        let pc = Register::LINK.map_or(self.on_stack(0), |link| self.get(link));
        Recipe { pc, sp: self.get(Register::SP).plus(CALL_BYTES.into()), bp: self.get(Register::BP) }
    }

    /// The caller's pc and bp at [`Moment::Enter`].
    pub fn frame_record(&self) -> (Value, Value) {
        match Register::LINK {
            Some(link) => (self.get(link), self.get(Register::BP)),
            None => (self.on_stack(8), self.on_stack(0)),
        }
    }

    /// The caller, if the stack pointer is at the bottom of a [`Recipe::fixed`] frame.
    pub fn fixed(&self, bytes: i32) -> Recipe {
        let bytes = i64::from(bytes);
        Recipe { pc: self.on_stack(bytes - 8), sp: self.get(Register::SP).plus(bytes), bp: self.on_stack(bytes - 16) }
    }
}
