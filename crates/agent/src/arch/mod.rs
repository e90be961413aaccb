//! Everything that depends on the processor. Each folder also has the assembly of the shim and of the loader.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
use ascribe_wire::arch::REGISTERS;
pub use ascribe_wire::arch::Registers;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

/// Memory is readable or not in pieces of at least this size.
pub const SMALLEST_PAGE: usize = 4096;

/// The registers with which the program called the shim.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Caller {
    /// It points at the return address, just below the caller's stack pointer.
    pub sp: usize,
    pub fp: usize,
}

pub fn stack_pointer(registers: &Registers) -> usize {
    registers[usize::from(STACK_POINTER.0)] as usize
}

pub fn program_counter(registers: &Registers) -> u64 {
    registers[REGISTERS - 1]
}
