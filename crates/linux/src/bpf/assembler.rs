//! Just enough of an eBPF assembler that building ascribe needs no BPF compiler.

use std::os::fd::{AsRawFd, BorrowedFd};

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Register {
    R0,
    R1,
    R2,
    R3,
    R4,
    R6 = 6,
    R7,
    R8,
    R9,
    Frame,
}

#[derive(Clone, Copy)]
pub enum Operand {
    Register(Register),
    Immediate(i32),
}

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

impl From<i32> for Operand {
    fn from(value: i32) -> Self {
        Self::Immediate(value)
    }
}

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Operation {
    Add = 0x07,
    Subtract = 0x17,
    And = 0x57,
    Move = 0xb7,
}

/// Unsigned comparisons.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Condition {
    Equal = 0x15,
    Above = 0x25,
    AtLeast = 0x35,
    NotEqual = 0x55,
    Below = 0xa5,
}

#[derive(Clone, Copy)]
pub struct Label(usize);

#[derive(Default)]
pub struct Assembler {
    code: Vec<u64>,
    labels: Vec<usize>,
    jumps: Vec<(usize, Label)>,
}

impl Assembler {
    fn emit(&mut self, opcode: u8, destination: Register, source: u8, offset: i16, immediate: i32) {
        let registers = destination as u64 | u64::from(source) << 4;
        let operands = u64::from(offset as u16) << 16 | u64::from(immediate as u32) << 32;
        self.code.push(u64::from(opcode) | registers << 8 | operands);
    }

    fn emit_with(&mut self, opcode: u8, destination: Register, operand: Operand) {
        const FROM_REGISTER: u8 = 0x08;
        match operand {
            Operand::Register(source) => self.emit(opcode | FROM_REGISTER, destination, source as u8, 0, 0),
            Operand::Immediate(value) => self.emit(opcode, destination, 0, 0, value),
        }
    }

    fn emit_wide(&mut self, destination: Register, meaning: u8, value: u64) {
        self.emit(0x18, destination, meaning, 0, value as i32);
        self.emit(0, Register::R0, 0, 0, (value >> 32) as i32);
    }

    pub fn compute(&mut self, operation: Operation, destination: Register, operand: impl Into<Operand>) {
        self.emit_with(operation as u8, destination, operand.into());
    }

    pub fn set(&mut self, destination: Register, operand: impl Into<Operand>) {
        self.compute(Operation::Move, destination, operand);
    }

    /// `destination = base + offset`
    pub fn set_sum(&mut self, destination: Register, base: Register, offset: impl Into<Operand>) {
        self.set(destination, base);
        self.compute(Operation::Add, destination, offset);
    }

    pub fn set_wide(&mut self, destination: Register, value: u64) {
        self.emit_wide(destination, 0, value);
    }

    pub fn set_map(&mut self, destination: Register, map: BorrowedFd<'_>) {
        const MAP_DESCRIPTOR: u8 = 1;
        self.emit_wide(destination, MAP_DESCRIPTOR, map.as_raw_fd() as u64);
    }

    pub fn load(&mut self, destination: Register, base: Register, offset: i16) {
        self.emit(0x79, destination, base as u8, offset, 0);
    }

    pub fn store(&mut self, base: Register, offset: i16, source: Register) {
        self.emit(0x7b, base, source as u8, offset, 0);
    }

    pub fn call(&mut self, helper: i32) {
        self.emit(0x85, Register::R0, 0, 0, helper);
    }

    pub fn exit_with(&mut self, result: i32) {
        self.set(Register::R0, result);
        self.emit(0x95, Register::R0, 0, 0, 0);
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    pub fn place(&mut self, label: Label) {
        self.labels[label.0] = self.code.len();
    }

    pub fn jump_if(&mut self, left: Register, condition: Condition, right: impl Into<Operand>, target: Label) {
        self.jumps.push((self.code.len(), target));
        self.emit_with(condition as u8, left, right.into());
    }

    pub fn finish(mut self) -> Vec<u64> {
        for (at, target) in self.jumps {
            let distance = self.labels[target.0] as i64 - at as i64 - 1;
            self.code[at] |= u64::from(distance as u16) << 16;
        }
        self.code
    }
}
