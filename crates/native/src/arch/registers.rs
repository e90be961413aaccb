//! The registers of one frame, of which only some are known above the leaf.

use super::abi::{CALLEE_SAVED, Register, code_address};

impl Register {
    #[inline]
    const fn bit(self) -> u64 {
        1 << self.0
    }

    pub const fn survives_calls(self) -> bool {
        self.bit() & CALLEE_SAVED != 0
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Registers {
    values: [u64; Register::COUNT],
    known: u64,
}

impl Default for Registers {
    fn default() -> Self {
        Self { values: [0; Register::COUNT], known: 0 }
    }
}

impl From<[u64; Register::COUNT]> for Registers {
    fn from(values: [u64; Register::COUNT]) -> Self {
        Self { values, known: (1 << Register::COUNT) - 1 }
    }
}

impl Registers {
    pub fn frame(pc: u64, sp: u64, bp: Option<u64>) -> Self {
        let mut registers = Self::default();
        registers.place(pc, sp, bp);
        registers
    }

    #[inline]
    pub fn forget(&mut self) {
        self.known = 0;
    }

    #[inline]
    pub fn place(&mut self, pc: u64, sp: u64, bp: Option<u64>) {
        self.set(Register::PC, Some(code_address(pc)));
        self.set(Register::SP, Some(sp));
        self.set(Register::BP, bp);
    }

    #[inline]
    pub fn keep_callee_saved(&mut self) {
        self.known &= CALLEE_SAVED;
    }

    #[inline]
    pub fn get(&self, register: Register) -> Option<u64> {
        self.values.get(usize::from(register.0)).copied().filter(|_| self.known & register.bit() != 0)
    }

    #[inline]
    pub fn set(&mut self, register: Register, value: Option<u64>) {
        self.values[usize::from(register.0)] = value.unwrap_or(0);
        self.known = if value.is_some() { self.known | register.bit() } else { self.known & !register.bit() };
    }

    /// Takes it that the callees have left `register` alone, though the calling convention does not make them.
    pub fn assume_preserved(&mut self, register: Register) {
        self.known |= register.bit();
    }

    /// The values of the general-purpose registers that are known.
    pub fn general(&self) -> impl Iterator<Item = u64> {
        (0..Register::PC.0).filter_map(|number| self.get(Register(number)))
    }

    #[inline]
    pub fn pc(&self) -> u64 {
        self.values[usize::from(Register::PC.0)]
    }

    #[inline]
    pub fn sp(&self) -> u64 {
        self.values[usize::from(Register::SP.0)]
    }

    #[inline]
    pub fn bp(&self) -> Option<u64> {
        self.get(Register::BP)
    }
}
