//! Everything that depends on the processor.

use std::arch::{asm, naked_asm};

/// In DWARF order, as [`ascribe_wire::Capture`] has them.
pub type Registers = [u64; 17];

pub fn stack_pointer(registers: &Registers) -> usize {
    registers[7] as usize
}

/// What the offsets of thread-local data count from.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ABI keeps the thread pointer in the first word of its own segment.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(nostack, preserves_flags, pure, readonly)) };
    pointer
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
    let mut registers = [0; 17];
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
extern "C" fn ascribe_lender_main() -> ! {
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

/// Defines hooks of `-finstrument-functions` that pass their own stack pointer on as a third argument.
macro_rules! function_hooks {
    ($($name:ident => $handler:path,)*) => {
        $(#[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            naked_asm!(".cfi_startproc", "mov rdx, rsp", "jmp {}", ".cfi_endproc", sym $handler)
        })*
    };
}

function_hooks! {
    __cyg_profile_func_enter => crate::functions::on_enter,
    __cyg_profile_func_exit => crate::functions::on_exit,
}
