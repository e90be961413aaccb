//! aarch64 with its procedure call standard, AAPCS64.

/// A DWARF register number: x0 to x30, then the stack pointer. The pc follows, as it does for the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub u8);

impl Register {
    pub const BP: Self = Self(29);
    pub const LR: Self = Self(30);
    pub const SP: Self = Self(31);
    pub const PC: Self = Self(32);
    pub const COUNT: usize = 33;
    /// Of a function's first four integer arguments.
    pub const ARGUMENTS: [Self; 4] = [Self(0), Self(1), Self(2), Self(3)];
    /// Where a call leaves its return address.
    pub const LINK: Option<Self> = Some(Self::LR);
}

/// x19 to x29.
pub(super) const CALLEE_SAVED: u64 = 0x3ff8_0000;

pub const NAME: &str = "aarch64";
pub(crate) const ELF_MACHINE: u16 = 183;
/// Of the processor's 32-bit mode.
pub(crate) const NARROW_ELF_MACHINE: u16 = 40;
/// It has one more operation, which says that the return address is signed.
pub(crate) const UNWIND_VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
pub(crate) const LARGEST_PAGE: u64 = 64 << 10;
/// How many instructions come before the jump of a PLT entry, at most.
pub(crate) const PLT_PROLOGUE: usize = 5;
/// A function may use this many bytes below its stack pointer.
pub const RED_ZONE: u64 = 0;
/// What a call pushes.
pub const CALL_BYTES: i32 = 0;
/// Where glibc and musl keep a thread's id, from its `pthread_t`.
pub const THREAD_ID_OFFSETS: [u64; 2] = [0xd0, 0x20];

/// Offsets from a signal trampoline's stack pointer, where a `siginfo` lies and then `struct ucontext` of asm/ucontext.h.
pub(crate) mod signal {
    pub const ALTERNATE_START: u64 = 144;
    pub const ALTERNATE_SIZE: u64 = 160;
    pub const MASK: u64 = 168;
    pub const REGISTERS: u64 = 312;
    pub const SP: u64 = 560;
    pub const END: u64 = 576;
}

/// The instruction that a saved return address leads to. Its signature lies above the 48 bits of an address.
#[inline]
pub const fn code_address(word: u64) -> u64 {
    word & ((1 << 48) - 1)
}

/// Where the frame pointer of a function usually points. GCC puts the frame's record at its bottom.
pub const fn usual_frame_pointer(sp: u64, _frame_end: u64) -> u64 {
    sp
}
