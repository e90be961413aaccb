//! x86-64 with the System V ABI.

use std::arch::{asm, naked_asm};

use ascribe_wire::arch::{REGISTERS, Registers};
use gimli::{Register, X86_64};

pub const STACK_POINTER: Register = X86_64::RSP;
pub const FRAME_POINTER: Register = X86_64::RBP;
pub const RETURN_ADDRESS: Register = X86_64::RA;

pub const UNWIND_VENDOR: gimli::Vendor = gimli::Vendor::Default;
/// The most registers that a compiler saves in a frame.
pub const MOST_SAVED: usize = 8;

/// The instruction that a saved return address leads to.
#[inline(always)]
pub fn code_address(word: usize) -> usize {
    word
}

/// Whether the frame at `sp` returns to `call_site`, and lies right below the one at `caller_sp`.
///
/// # Safety
/// All between the two must be readable.
#[inline(always)]
pub unsafe fn is_called_from(_sp: usize, caller_sp: usize, call_site: usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe { *std::ptr::with_exposed_provenance::<usize>(caller_sp - 8) == call_site }
}

/// What the offsets of thread-local data count from.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ABI keeps the thread pointer in the first word of its own segment.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(nostack, preserves_flags, pure, readonly)) };
    pointer
}

/// MXCSR: no exception traps, and none has been raised.
pub const DEFAULT_FLOAT_STATE: u32 = 0x1f80;

pub fn float_state() -> u32 {
    let mut state = 0;
    // SAFETY: it writes only to `state`.
    unsafe { asm!("stmxcsr [{}]", in(reg) &mut state, options(nostack, preserves_flags)) };
    state
}

pub fn set_float_state(state: u32) {
    // SAFETY: the callers pass the default, or put back what the program had.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &state, options(nostack)) };
}

pub fn interrupted_registers(context: &libc::ucontext_t) -> Registers {
    use libc::{REG_R8, REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    use libc::{REG_RAX, REG_RBP, REG_RBX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP};
    [
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9, REG_R10, REG_R11,
        REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    ]
    .map(|index| context.uc_mcontext.gregs[index as usize] as u64)
}

/// Calls `work` with the registers that unwinding needs. They describe a frame that stays intact until it returns.
#[inline(never)]
pub fn with_own_registers<T>(work: impl FnOnce(&Registers) -> T) -> T {
    let mut registers = [0; REGISTERS];
    // SAFETY: the stores stay inside `registers`.
    unsafe {
        asm!(
            "mov [rdi + 8 * 3], rbx",
            "mov [rdi + 8 * 6], rbp",
            "mov [rdi + 8 * 7], rsp",
            "mov [rdi + 8 * 12], r12",
            "mov [rdi + 8 * 13], r13",
            "mov [rdi + 8 * 14], r14",
            "mov [rdi + 8 * 15], r15",
            "lea rax, [rip]",
            "mov [rdi + 8 * 16], rax",
            in("rdi") registers.as_mut_ptr(),
            out("rax") _,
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
    use std::arch::x86_64::{__m128i, _mm_and_si128, _mm_cmpeq_epi8, _mm_movemask_epi8};

    let known = std::ptr::from_mut(known).cast::<[__m128i; 4]>();
    // SAFETY: both have 64 bytes, and every x86-64 processor has these instructions.
    unsafe {
        let (new, old) = (source.cast::<[__m128i; 4]>().read_unaligned(), known.read_unaligned());
        let equal = |first: usize| {
            _mm_and_si128(_mm_cmpeq_epi8(new[first], old[first]), _mm_cmpeq_epi8(new[first + 1], old[first + 1]))
        };
        let differs = _mm_movemask_epi8(_mm_and_si128(equal(0), equal(2))) != 0xffff;
        if differs {
            known.write_unaligned(new);
        }
        differs
    }
}

/// The address in a coloured pointer of generational ZGC. The one set "remapped" bit, among bits 12 to 15, says where
/// the address begins.
pub fn uncolour(pointer: usize) -> usize {
    match pointer >> 12 & 0xf {
        0 => 0,
        remapped => pointer >> (13 + remapped.trailing_zeros()),
    }
}

/// The entry point of the library when it is run as a program, with no loader and no libc. That program only keeps
/// files open for a JVM during an attach: it writes its pid to descriptor 0, and exits when it is closed.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn ascribe_memfd_helper_main() -> ! {
    naked_asm!(
        "mov eax, {getpid}",
        "syscall",
        "push rax",
        "xor edi, edi",
        "mov rsi, rsp",
        "mov edx, 8",
        "mov eax, {write}",
        "syscall",
        "mov eax, {read}",
        "syscall",
        "mov eax, {exit}",
        "syscall",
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
            std::arch::naked_asm!(".cfi_startproc", "lea rdx, [rsp + 8]", "mov rcx, [rsp]", "jmp {}", ".cfi_endproc", sym $handler)
        })*
    };
}

pub(crate) use function_hooks;

/// The relocations that store a symbol's address: `R_X86_64_64`, `R_X86_64_GLOB_DAT` and `R_X86_64_JUMP_SLOT`.
pub const ADDRESS_RELOCATIONS: [u32; 3] = [1, 6, 7];
