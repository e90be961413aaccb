# The allocator's functions, for LD_PRELOAD. Each notes where it was called from and jumps into the agent.
#
# They are a library of their own so that the agent alone replaces none of them, and since their thread-local data
# needs a fixed offset, which a library that a running JVM loads cannot count on. See src/heap/thread.rs.

        .section .tbss, "awT", @nobits
        .balign 8
thread: .zero 64

        .text
        .macro function name
        .globl \name
        .type \name, @function
        .balign 16
\name:  .cfi_startproc
        .endm

        .macro end name
        .cfi_endproc
        .size \name, . - \name
        .endm

        .macro note_caller
        mov thread@gottpoff(%rip), %r11
        mov %rsp, %fs:(%r11)
        mov %rbp, %fs:8(%r11)
        .endm

        .macro allocating name, target
        function \name
        note_caller
        jmp *ascribe_\target@GOTPCREL(%rip)
        end \name
        .endm

        .irp name, malloc, calloc, realloc, memalign, aligned_alloc, posix_memalign, valloc, pvalloc, mmap, mremap
        allocating \name, \name
        .endr
        allocating mmap64, mmap

        .irp name, free, munmap
        function \name
        jmp *ascribe_\name@GOTPCREL(%rip)
        end \name
        .endr

# For the functions that src/heap/allocators.rs redirects. Each passes its number as a fifth argument.
        .balign 64
        function ascribe_numbered_entries
        .set number, 0
        .rept 160
        note_caller
        mov $number, %r8d
        jmp *ascribe_numbered@GOTPCREL(%rip)
        .balign 64
        .set number, number + 1
        .endr
        end ascribe_numbered_entries

        function ascribe_thread_offset
        mov thread@gottpoff(%rip), %rax
        ret
        end ascribe_thread_offset

        .section .note.GNU-stack, "", @progbits
