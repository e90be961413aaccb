# A 32-bit program that waits for a byte of input.
        .globl _start
_start: mov $3, %eax            # read(0, sp, 1)
        xor %ebx, %ebx
        mov %esp, %ecx
        mov $1, %edx
        int $0x80
        mov $1, %eax            # exit(0)
        int $0x80

        .section .note.GNU-stack, "", @progbits
