// The allocator's functions, for LD_PRELOAD. Each notes where it was called from and goes on in the agent.
//
// They are a library of their own so that the agent alone replaces none of them, and since their thread-local data
// needs a fixed offset, which a library that a running JVM loads cannot count on. See src/heap/thread.rs.

        .section .tbss, "awT", %nobits
        .balign 8
thread: .zero 64

        .text
        .macro function name
        .globl \name
        .type \name, %function
        .balign 16
\name:  .cfi_startproc
        .endm

        .macro end name
        .cfi_endproc
        .size \name, . - \name
        .endm

        .macro address_of register, name
        adrp \register, :got:\name
        ldr \register, [\register, :got_lo12:\name]
        .endm

        .macro thread_offset register
        adrp \register, :gottprel:thread
        ldr \register, [\register, :gottprel_lo12:thread]
        .endm

// Calls x16. The agent knows a call path by the return addresses on the stack, so the link register is put there.
        .balign 16
        .type ascribe_noting_call, %function
ascribe_noting_call:
        .cfi_startproc
        stp x29, x30, [sp, -16]!
        .cfi_def_cfa_offset 16
        .cfi_offset x29, -16
        .cfi_offset x30, -8
        thread_offset x9
        mrs x10, tpidr_el0
        add x9, x9, x10
        add x10, sp, 8
        stp x10, x29, [x9]
        mov x29, sp
        blr x16
        ldp x29, x30, [sp], 16
        .cfi_def_cfa_offset 0
        .cfi_restore x29
        .cfi_restore x30
        ret
        end ascribe_noting_call

        .macro allocating name, target
        function \name
        address_of x16, ascribe_\target
        b ascribe_noting_call
        end \name
        .endm

        .irp name, malloc, calloc, realloc, memalign, aligned_alloc, posix_memalign, valloc, pvalloc, mmap, mremap
        allocating \name, \name
        .endr
        allocating mmap64, mmap

        .irp name, free, munmap
        function \name
        address_of x16, ascribe_\name
        br x16
        end \name
        .endr

// For the functions that src/heap/allocators.rs redirects. Each passes its number as a fifth argument.
        .balign 64
        function ascribe_numbered_entries
        .set number, 0
        .rept 160
        mov x4, number
        address_of x16, ascribe_numbered
        b ascribe_noting_call
        .balign 64
        .set number, number + 1
        .endr
        end ascribe_numbered_entries

        function ascribe_thread_offset
        thread_offset x0
        ret
        end ascribe_thread_offset

        .section .note.GNU-stack, "", %progbits
