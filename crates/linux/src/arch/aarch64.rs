//! How the kernel lays out aarch64 registers.

/// x0 to x30, sp and pc. DWARF, perf and `struct pt_regs` all have them in this order.
pub type RegisterFile = [u64; 33];

pub(crate) const STACK_POINTER: usize = 31;
pub(crate) const PROGRAM_COUNTER: usize = 32;

pub(crate) const PERF_REGISTER_MASK: u64 = (1 << 33) - 1;

/// Of `struct user_pt_regs`, which ends in the processor's state.
pub(crate) const PT_REGS_WORDS: usize = 34;
/// For each DWARF register, its word in `struct pt_regs`.
pub(crate) const PT_REGS_POSITIONS: [usize; 33] = {
    let (mut positions, mut number) = ([0; 33], 0);
    while number < positions.len() {
        positions[number] = number;
        number += 1;
    }
    positions
};

pub(crate) fn from_perf(words: &RegisterFile) -> RegisterFile {
    *words
}

pub(crate) fn from_pt_regs(words: &[u64; PT_REGS_WORDS]) -> RegisterFile {
    PT_REGS_POSITIONS.map(|position| words[position])
}

/// From `task_struct` to the thread pointer, as it was when the thread was last switched out.
pub(crate) const THREAD_POINTER_FIELDS: &[&str] = &["thread", "uw", "tp_value"];

/// These older system calls do not exist here, and no call has their numbers.
pub const SYS_PAUSE: i64 = -2;
pub const SYS_VFORK: i64 = -3;
pub const SYS_SELECT: i64 = -4;
