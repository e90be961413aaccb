//! What of the protocol depends on the processor.

// The agent is built from this crate up, and its assembly would fail with pages of errors.
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("ascribe builds only for x86-64 and aarch64 Linux");

#[cfg(target_arch = "x86_64")]
mod sizes {
    /// rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15, and rip.
    pub const REGISTERS: usize = 17;
    pub const STACK_POINTER: usize = 7;
    pub const ADDRESS_BITS: u32 = 47;
}

#[cfg(target_arch = "aarch64")]
mod sizes {
    /// x0 to x30, sp and pc.
    pub const REGISTERS: usize = 33;
    pub const STACK_POINTER: usize = 31;
    pub const ADDRESS_BITS: u32 = 48;
}

pub use sizes::*;

/// In DWARF order, with the pc last.
pub type Registers = [u64; REGISTERS];
