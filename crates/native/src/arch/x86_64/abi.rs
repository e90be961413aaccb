//! x86-64 with the System V ABI.

/// A DWARF register number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub u8);

impl Register {
    pub const RAX: Self = Self(0);
    pub const RDX: Self = Self(1);
    pub const RCX: Self = Self(2);
    pub const RSI: Self = Self(4);
    pub const RBX: Self = Self(3);
    pub const RDI: Self = Self(5);
    pub const BP: Self = Self(6);
    pub const SP: Self = Self(7);
    pub const R13: Self = Self(13);
    pub const PC: Self = Self(16);
    pub const COUNT: usize = 17;
    /// Of a function's first four integer arguments.
    pub const ARGUMENTS: [Self; 4] = [Self::RDI, Self::RSI, Self::RDX, Self::RCX];
    /// A call leaves its return address on the stack, and in no register.
    pub const LINK: Option<Self> = None;
}

/// rbx, rbp and r12 to r15.
pub(super) const CALLEE_SAVED: u64 = 0xf048;

pub const NAME: &str = "x86-64";
pub(crate) const ELF_MACHINE: u16 = 62;
/// Of the processor's 32-bit mode.
pub(crate) const NARROW_ELF_MACHINE: u16 = 3;
pub(crate) const UNWIND_VENDOR: gimli::Vendor = gimli::Vendor::Default;
pub(crate) const LARGEST_PAGE: u64 = 4096;
/// How many instructions come before the jump of a PLT entry, at most.
pub(crate) const PLT_PROLOGUE: usize = 1;
/// A function may use this many bytes below its stack pointer.
pub const RED_ZONE: u64 = 128;
/// What a call pushes.
pub const CALL_BYTES: i32 = 8;
/// Where glibc and musl keep a thread's id, from its `pthread_t`.
pub const THREAD_ID_OFFSETS: [u64; 2] = [0x2d0, 0x30];

/// Offsets from a signal trampoline's stack pointer, into `struct ucontext` of asm/ucontext.h.
pub(crate) mod signal {
    pub const ALTERNATE_START: u64 = 16;
    pub const ALTERNATE_SIZE: u64 = 32;
    pub const REGISTERS: u64 = 40;
    pub const SP: u64 = 160;
    pub const MASK: u64 = 296;
    pub const END: u64 = 304;
}

/// The instruction that a saved return address leads to.
#[inline]
pub const fn code_address(word: u64) -> u64 {
    word
}

/// Where the frame pointer of a function usually points.
pub const fn usual_frame_pointer(_sp: u64, frame_end: u64) -> u64 {
    frame_end.wrapping_sub(16)
}
