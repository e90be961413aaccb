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
    R5,
    R6,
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
    Multiply = 0x27,
    Or = 0x47,
    And = 0x57,
    ShiftLeft = 0x67,
    ShiftRight = 0x77,
    Xor = 0xa7,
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
pub enum Helper {
    MapLookupElem = 1,
    MapUpdateElem = 2,
    KtimeGetNs = 5,
    GetSmpProcessorId = 8,
    TailCall = 12,
    GetCurrentPidTgid = 14,
    GetCurrentTask = 35,
    GetStack = 67,
    ProbeReadUser = 112,
    ProbeReadKernel = 113,
    GetNsCurrentPidTgid = 120,
    RingbufOutput = 130,
    GetCurrentTaskBtf = 158,
    Snprintf = 165,
    TaskPtRegs = 175,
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

    /// The address of an array's only value.
    pub fn set_map_value(&mut self, destination: Register, map: BorrowedFd<'_>) {
        const MAP_VALUE: u8 = 2;
        self.emit_wide(destination, MAP_VALUE, map.as_raw_fd() as u64);
    }

    pub fn load(&mut self, destination: Register, base: Register, offset: i16) {
        self.emit(0x79, destination, base as u8, offset, 0);
    }

    pub fn store(&mut self, base: Register, offset: i16, source: Register) {
        self.emit(0x7b, base, source as u8, offset, 0);
    }

    pub fn store_number(&mut self, base: Register, offset: i16, number: i32) {
        self.emit(0x7a, base, 0, offset, number);
    }

    pub fn call(&mut self, helper: Helper) {
        self.emit(0x85, Register::R0, 0, 0, helper as i32);
    }

    /// Leaves in r0 the address of the value for the key that lies at `key` on the stack.
    pub fn look_up(&mut self, map: BorrowedFd<'_>, key: i16, missing: Label) {
        self.set_map(Register::R1, map);
        self.set_sum(Register::R2, Register::Frame, i32::from(key));
        self.call(Helper::MapLookupElem);
        self.jump_if(Register::R0, Condition::Equal, 0, missing);
    }

    /// Reads from the address in r3 to `place` on the stack, and leaves an error in r0. What fails reads as zeros.
    pub fn read_to_stack(&mut self, helper: Helper, place: i16, len: usize) {
        self.set_sum(Register::R1, Register::Frame, i32::from(place));
        self.set(Register::R2, len as i32);
        self.call(helper);
    }

    /// `register = min(register, most)`
    pub fn limit(&mut self, register: Register, most: i32) {
        let done = self.label();
        self.jump_if(register, Condition::Below, most, done);
        self.set(register, most);
        self.place(done);
    }

    pub fn exit(&mut self) {
        self.emit(0x95, Register::R0, 0, 0, 0);
    }

    pub fn exit_with(&mut self, result: i32) {
        self.set(Register::R0, result);
        self.exit();
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    pub fn place(&mut self, label: Label) {
        self.labels[label.0] = self.code.len();
    }

    pub fn jump(&mut self, target: Label) {
        self.jumps.push((self.code.len(), target));
        self.emit(0x05, Register::R0, 0, 0, 0);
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
