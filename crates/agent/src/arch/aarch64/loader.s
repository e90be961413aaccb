// The parts of the library in loader/ that C cannot say.

        .text

// A jump, since dlsym tells by its return address where RTLD_NEXT starts.
        .globl dlsym
        .type dlsym, %function
dlsym:  .cfi_startproc
        stp x29, x30, [sp, -32]!
        .cfi_def_cfa_offset 32
        .cfi_offset x29, -32
        .cfi_offset x30, -24
        mov x29, sp
        stp x0, x1, [sp, 16]
        mov x0, x1
        bl dlsym_for
        mov x16, x0
        ldp x0, x1, [sp, 16]
        ldp x29, x30, [sp], 32
        .cfi_def_cfa_offset 0
        .cfi_restore x29
        .cfi_restore x30
        br x16
        .cfi_endproc
        .size dlsym, . - dlsym

// faccessat(AT_FDCWD, path, R_OK), which leaves errno alone.
        .globl try_to_read
        .hidden try_to_read
        .type try_to_read, %function
try_to_read:
        .cfi_startproc
        mov x1, x0
        mov x0, -100
        mov x2, 4
        mov x8, 48
        svc 0
        ret
        .cfi_endproc
        .size try_to_read, . - try_to_read

        .section .note.GNU-stack, "", %progbits
