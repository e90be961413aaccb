//! How the kernel lays out x86-64 registers.

/// rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15 and rip: the order of their DWARF numbers.
pub type RegisterFile = [u64; 17];

pub(crate) const STACK_POINTER: usize = 7;
pub(crate) const PROGRAM_COUNTER: usize = 16;

/// `sample_regs_user`: ax to ip and r8 to r15, without flags and segments.
pub(crate) const PERF_REGISTER_MASK: u64 = 0x00ff_01ff;
/// For each DWARF register, its position among those that the mask selects.
const PERF_POSITIONS: [usize; 17] = [0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 8];

pub(crate) const PT_REGS_WORDS: usize = 21;
/// For each DWARF register, its word in `struct pt_regs`.
pub(crate) const PT_REGS_POSITIONS: [usize; 17] = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16];

pub(crate) fn from_perf(words: &[u64; 17]) -> RegisterFile {
    PERF_POSITIONS.map(|position| words[position])
}

pub(crate) fn from_pt_regs(words: &[u64; PT_REGS_WORDS]) -> RegisterFile {
    PT_REGS_POSITIONS.map(|position| words[position])
}

/// From `task_struct` to the thread pointer.
pub(crate) const THREAD_POINTER_FIELDS: &[&str] = &["thread", "fsbase"];

/// The older system calls that sleep, that wait for a child, and that select.
pub const SYS_PAUSE: i64 = libc::SYS_pause;
pub const SYS_VFORK: i64 = libc::SYS_vfork;
pub const SYS_SELECT: i64 = libc::SYS_select;
