//! aarch64 with its procedure call standard, AAPCS64.

use std::arch::{asm, naked_asm};

use ascribe_wire::arch::{ADDRESS_BITS, REGISTERS, Registers};
use gimli::{AArch64, Register};

pub const STACK_POINTER: Register = AArch64::SP;
pub const FRAME_POINTER: Register = AArch64::X29;
pub const RETURN_ADDRESS: Register = AArch64::X30;

pub const UNWIND_VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
/// The most registers that a compiler saves in a frame, with the state of the return address's signature.
pub const MOST_SAVED: usize = 32;

/// The instruction that a saved return address leads to, without its signature.
#[inline(always)]
pub fn code_address(word: usize) -> usize {
    word & ((1 << ADDRESS_BITS) - 1)
}

/// Whether the frame at `sp` returns to `call_site`, and lies right below the one at `caller_sp`. It knows only frames
/// that have their record at the bottom, as GCC's usually do.
///
/// # Safety
/// All between the two must be readable.
#[inline(always)]
pub unsafe fn is_called_from(sp: usize, caller_sp: usize, call_site: usize) -> bool {
    // SAFETY: the caller's promise. Two stack pointers differ by 16 bytes at least.
    let [frame_pointer, return_address] = unsafe { *std::ptr::with_exposed_provenance::<[usize; 2]>(sp) };
    frame_pointer == caller_sp && code_address(return_address) == call_site
}

/// What the offsets of thread-local data count from.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: a program may always read this register.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, preserves_flags, pure, readonly)) };
    pointer
}

/// FPCR and FPSR: no exception traps, and none has been raised.
pub const DEFAULT_FLOAT_STATE: [u64; 2] = [0; 2];

pub fn float_state() -> [u64; 2] {
    let (control, status);
    // SAFETY: a program may always read these registers.
    unsafe {
        asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) control, out(reg) status, options(nostack, preserves_flags))
    };
    [control, status]
}

pub fn set_float_state([control, status]: [u64; 2]) {
    // SAFETY: the callers pass the default, or put back what the program had.
    unsafe { asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) control, in(reg) status, options(nostack)) };
}

pub fn interrupted_registers(context: &libc::ucontext_t) -> Registers {
    let saved = &context.uc_mcontext;
    let mut registers = [0; REGISTERS];
    registers[..31].copy_from_slice(&saved.regs);
    (registers[31], registers[32]) = (saved.sp, saved.pc);
    registers
}

/// Calls `work` with the registers that unwinding needs. They describe a frame that stays intact until it returns.
#[inline(never)]
pub fn with_own_registers<T>(work: impl FnOnce(&Registers) -> T) -> T {
    let mut registers = [0; REGISTERS];
    // SAFETY: the stores stay inside `registers`.
    unsafe {
        asm!(
            "stp x19, x20, [x0, 8 * 19]",
            "stp x21, x22, [x0, 8 * 21]",
            "stp x23, x24, [x0, 8 * 23]",
            "stp x25, x26, [x0, 8 * 25]",
            "stp x27, x28, [x0, 8 * 27]",
            "stp x29, x30, [x0, 8 * 29]",
            "mov x1, sp",
            "adr x2, .",
            "stp x1, x2, [x0, 8 * 31]",
            in("x0") registers.as_mut_ptr(),
            out("x1") _,
            out("x2") _,
            options(nostack, preserves_flags),
        );
    }
    work(&registers)
}

/// Copies `source` into `known` if they differ, and returns whether they did. It calls no `memcmp`, since a sanitizer's
/// would object to reading another function's frame.
///
/// # Safety
/// `source` must be readable.
#[inline(always)]
pub unsafe fn update_block(known: &mut [u64; 8], source: *const [u64; 8]) -> bool {
    // SAFETY: the caller's promise.
    let new = unsafe { source.read_unaligned() };
    let differs = new.iter().zip(&*known).fold(0, |bits, (new, old)| bits | new ^ old) != 0;
    if differs {
        *known = new;
    }
    differs
}

/// The address in a coloured pointer of generational ZGC.
pub fn uncolour(pointer: usize) -> usize {
    pointer >> 16
}

/// The entry point of the library when it is run as a program, with no loader and no libc. That program only keeps
/// files open for a JVM during an attach: it writes its pid to descriptor 0, and exits when it is closed.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn ascribe_memfd_helper_main() -> ! {
    naked_asm!(
        "mov x8, {getpid}",
        "svc 0",
        "str x0, [sp, -16]!",
        "mov x0, 0",
        "mov x1, sp",
        "mov x2, 8",
        "mov x8, {write}",
        "svc 0",
        "mov x0, 0",
        "mov x8, {read}",
        "svc 0",
        "mov x0, 0",
        "mov x8, {exit}",
        "svc 0",
        getpid = const libc::SYS_getpid,
        write = const libc::SYS_write,
        read = const libc::SYS_read,
        exit = const libc::SYS_exit,
    )
}

/// Defines hooks of `-finstrument-functions` that pass on their caller's stack pointer and pc as further arguments.
macro_rules! function_hooks {
    ($($name:ident => $handler:path,)*) => {
        $(#[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            std::arch::naked_asm!(".cfi_startproc", "mov x2, sp", "mov x3, x30", "b {}", ".cfi_endproc", sym $handler)
        })*
    };
}

pub(crate) use function_hooks;

/// The relocations that store a symbol's address: `R_AARCH64_ABS64`, `R_AARCH64_GLOB_DAT` and `R_AARCH64_JUMP_SLOT`.
pub const ADDRESS_RELOCATIONS: [u32; 3] = [257, 1025, 1026];
