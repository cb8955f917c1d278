# Functions whose unwind tables are present, but wrong somewhere.
        .text
        .globl  workload
        .type   workload, @function
# Its table does not describe the epilogue.
workload:
        .cfi_startproc
        push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov     %rsp, %rbp
        .cfi_def_cfa_register %rbp
        call    empty_table
        call    late_table
        pop     %rbp
        xor     %eax, %eax
        ret
        .cfi_endproc
        .size   workload, . - workload

        .type   empty_table, @function
empty_table:
        .cfi_startproc
        push    %rbx
        sub     $32, %rsp
        mov     $7, %ebx
        call    leaf
        add     $32, %rsp
        pop     %rbx
        ret
        .cfi_endproc
        .size   empty_table, . - empty_table

        .type   late_table, @function
# Its table holds only at the call, and it leaves by a jump.
late_table:
        .cfi_startproc
        push    %r12
        push    %rbx
        push    %rax
        .cfi_def_cfa_offset 32
        .cfi_offset %r12, -16
        .cfi_offset %rbx, -24
        xor     %r12d, %r12d
        call    leaf
        pop     %rax
        pop     %rbx
        pop     %r12
        jmp     leaf
        .cfi_endproc
        .size   late_table, . - late_table

        .type   leaf, @function
leaf:
        .cfi_startproc
        nop
        ret
        .cfi_endproc
        .size   leaf, . - leaf

        .globl  main
        .type   main, @function
main:
        .cfi_startproc
        push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov     %rsp, %rbp
        call    workload
        pop     %rbp
        .cfi_def_cfa_offset 8
        ret
        .cfi_endproc
        .size   main, . - main

        .section .note.GNU-stack, "", @progbits
