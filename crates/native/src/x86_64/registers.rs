//! The registers of one frame, of which only some are known above the leaf.

/// A DWARF register number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub u8);

impl Register {
    pub const RAX: Self = Self(0);
    pub const RDX: Self = Self(1);
    pub const RBX: Self = Self(3);
    pub const RDI: Self = Self(5);
    pub const BP: Self = Self(6);
    pub const SP: Self = Self(7);
    pub const R13: Self = Self(13);
    pub const PC: Self = Self(16);
    pub const COUNT: usize = 17;

    #[inline]
    const fn bit(self) -> u32 {
        1 << self.0
    }

    /// The System V ABI has a function preserve rbx, rbp and r12 to r15.
    pub const fn survives_calls(self) -> bool {
        self.bit() & CALLEE_SAVED != 0
    }
}

const CALLEE_SAVED: u32 = Register::RBX.bit() | Register::BP.bit() | 0xf000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Registers {
    values: [u64; Register::COUNT],
    known: u32,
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
        self.set(Register::PC, Some(pc));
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
