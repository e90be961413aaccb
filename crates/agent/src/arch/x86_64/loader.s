# The parts of the library in loader/ that C cannot say.

        .text

# A jump, since dlsym tells by its return address where RTLD_NEXT starts.
        .globl dlsym
        .type dlsym, @function
dlsym:  .cfi_startproc
        sub $24, %rsp
        .cfi_adjust_cfa_offset 24
        mov %rdi, (%rsp)
        mov %rsi, 8(%rsp)
        mov %rsi, %rdi
        call dlsym_for
        mov (%rsp), %rdi
        mov 8(%rsp), %rsi
        add $24, %rsp
        .cfi_adjust_cfa_offset -24
        jmp *%rax
        .cfi_endproc
        .size dlsym, . - dlsym

# access(path, R_OK), which leaves errno alone.
        .globl try_to_read
        .hidden try_to_read
        .type try_to_read, @function
try_to_read:
        .cfi_startproc
        mov $4, %esi
        mov $21, %eax
        syscall
        ret
        .cfi_endproc
        .size try_to_read, . - try_to_read

        .section .note.GNU-stack, "", @progbits
