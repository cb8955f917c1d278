# The records that Microsoft's compiler and linker write and clang does not, put together by hand.
        .macro record kind
        .short 2f - 1f
1:      .short \kind
        .endm
        .macro finish name
        .ifnb \name
        .asciz "\name"
        .endif
        .p2align 2
2:
        .endm
        .macro address label
        .secrel32 \label
        .secidx \label
        .endm
        .macro span from, to
        address \from
        .short \to - \from
        .endm
        .macro procedure name, type, body=0, epilogue=0, flags=0
        record 0x1110
        .long 0, 0, 0, .L\name\()_end - \name, \body, \epilogue, \type
        address \name
        .byte 0
        finish \name
        record 0x1012
        .long 56, 0, 0, 0, 0
        .short 0
        .long \flags
        finish
        .endm
        .macro close kind=6
        record \kind
        finish
        .endm
        .macro local name, type=INT, flags=0
        record 0x113e
        .long \type
        .short \flags
        finish \name
        .endm
        .macro lines function, id
        .cv_linetable \id, \function, .L\function\()_end
        .endm

        .set INT, 0x74
        .set TWO_INTS, 0x1001
        .set NO_ARGUMENTS, 0x1003
        .set TRIPLE, 0x1005
        .set AH, 5
        .set ECX, 18
        .set EDX, 19
        .set EBX, 20
        .set ESI, 23
        .set RSP, 335
        # lld drops some kinds of record. These pass as labels, and the test gives them their kinds back.
        .set STAND_IN, 0x1105

        .cv_file 1 "C:\\Work\\Src\\Microsoft.c"
        .text
        .globl main
main:   .cv_func_id 0
        .seh_proc main
        .cv_loc 0 1 10
        subq $40, %rsp
        .seh_stackalloc 40
        .seh_endprologue
        .cv_loc 0 1 11
        movl $3, %ecx
        movl $4, %edx
        call jump_to_plain
        .cv_loc 0 1 12
        call wrapper
        .cv_loc 0 1 13
        call checker
        .cv_loc 0 1 0xf00f00               # Never step into it.
        call target
        .cv_loc 0 1 0xfeefee               # Always step into it.
        nop
        .cv_loc 0 1 14
        call adjustor
        .cv_loc 0 1 15
        movl $5, %ecx
        movl $6, %edx
        call fast
        .cv_loc 0 1 16
        xorl %eax, %eax
        addq $40, %rsp
        ret
.Lmain_end:
        .seh_endproc

# As without optimisation: everything is in the frame, and nothing marks the parameters.
plain:  .cv_func_id 1
        .seh_proc plain
        .cv_loc 1 1 20
        movl %edx, 16(%rsp)
        movl %ecx, 8(%rsp)
        pushq %rbp
        .seh_pushreg %rbp
        pushq %rbx
        .seh_pushreg %rbx
        subq $56, %rsp
        .seh_stackalloc 56
        .seh_endprologue
.Lplain_body:
        .cv_loc 1 1 21
        leaq 48(%rsp), %rbp
        movl $70, 32(%rsp)
        movl $71, -8(%rbp)
        movl $72, %ebx
        .cv_loc 1 1 22
        nop
.Lplain_epilogue:
        addq $56, %rsp
        popq %rbx
        popq %rbp
        ret
.Lplain_end:
        .seh_endproc

wrapper: .cv_func_id 2
        .seh_proc wrapper
        .cv_loc 2 1 0xfeefee               # Always step into it.
        subq $40, %rsp
        .seh_stackalloc 40
        .seh_endprologue
        call target
        nop
        addq $40, %rsp
        ret
.Lwrapper_end:
        .seh_endproc

checker: .cv_func_id 3
        .cv_loc 3 1 0xf00f00               # Never step into it.
        nop
        .cv_loc 3 1 30
        ret
.Lchecker_end:

target: .cv_func_id 4
        .cv_loc 4 1 40
        ret
.Ltarget_end:

# As with optimisation. Line 52 is in the gaps, and a call is inlined into lines 53 and 54.
fast:   .cv_func_id 5
        .seh_proc fast
        .cv_loc 5 1 50
        pushq %rsi
        .seh_pushreg %rsi
        subq $48, %rsp
        .seh_stackalloc 48
        .seh_endprologue
        movl $80, 32(%rsp)
        movl $81, 36(%rsp)
        movl $83, 40(%rsp)
        movl $82, %esi
        movl $0x4100, %eax
.Lfast_live:
        .cv_loc 5 1 51
        nop
        .cv_loc 5 1 52
        nop
        .cv_loc 5 1 53
.Lfast_call:
        nop
        nop
        nop
        .cv_loc 5 1 54
        jmp .Lcold
.Lfast_back:
        .cv_loc 5 1 55
        addq $48, %rsp
        popq %rsi
        ret
.Lfast_end:
        .seh_endproc

jump_to_plain:
        jmp plain
.Ljump_end:
adjustor:
        addq $8, %rcx
        jmp target
.Ladjustor_end:

.Lcold: .cv_func_id 6
        .cv_loc 6 1 54
        nop
        nop
        jmp .Lfast_back
.Lcold_end:

        .section .debug$T, "dr"
        .long 4
        record 0x1201                   # 0x1000: (int, int)
        .long 2, INT, INT
        finish
        record 0x1008
        .long INT, 2 << 16, 0x1000
        finish
        record 0x1201                   # 0x1002: ()
        .long 0
        finish
        record 0x1008
        .long INT, 0, 0x1002
        finish
        record 0x1203                   # 0x1004: int x, y, z
        .irp member, 0, 1, 2
        .short 0x150d, 3
        .long INT
        .short 4 * \member
        .byte 'x' + \member, 0
        .endr
        finish
        record 0x1505
        .long 3, 0x1004, 0, 0
        .short 12
        .asciz "Point"
        finish
        record 0x1601                   # 0x1006: the function that is inlined
        .long 0, NO_ARGUMENTS
        .asciz "inlined"
        finish

        .section .debug$S, "dr"
        .long 4
        .long 0xf6, 16, 0, 0x1006, 0, 60    # It starts at line 60.
        .long 0xf1, .Lsymbols_end - .Lsymbols
.Lsymbols:
        record 0x113c
        .long 0
        .short 0xd0, 19, 40, 0, 0, 19, 40, 0, 0
        finish "Optimizing Compiler"

        procedure main, NO_ARGUMENTS
        close
        .irp name, wrapper, checker, target
        procedure \name, NO_ARGUMENTS
        close
        .endr

        procedure plain, TWO_INTS, .Lplain_body-plain, .Lplain_epilogue-plain, 0x14000
        record 0x1111                   # S_REGREL32
        .long 80, INT
        .short RSP
        finish width
        record 0x1111
        .long 88, INT
        .short RSP
        finish height
        record 0x1111
        .long 32, INT
        .short RSP
        finish on_stack
        record 0x110b                   # S_BPREL32
        .long -8, INT
        finish below_base
        record 0x1106                   # S_REGISTER
        .long INT
        .short EBX
        finish in_register
        record 0x1107                   # S_CONSTANT
        .long INT
        .short 0x8000
        .byte -9
        finish fixed
        close

        procedure fast, TWO_INTS, 0, 0, 0x114000
        local left, INT, 1
        record 0x1141                   # S_DEFRANGE_REGISTER, with a gap
        .short ECX, 0
        span .Lfast_live, .Lfast_back
        .short 1, 1
        finish
        local right, INT, 1
        record 0x1141
        .short EDX, 0
        span .Lfast_live, .Lfast_back
        finish
        record 0x1153                   # S_FILESTATIC, whose range is not that of `right`
        .long INT, 0
        .short 0
        finish borrowed
        record 0x1141
        .short ESI, 0
        span .Lfast_live, .Lfast_back
        finish
        local always
        record 0x1144                   # S_DEFRANGE_FRAMEPOINTER_REL_FULL_SCOPE
        .long 32
        finish
        local moved
        record 0x1144
        .long 40
        finish
        record 0x1141
        .short ESI, 0
        address .Lfast_live
        .short 1
        finish
        local high, 0x70
        record 0x1141
        .short AH, 0
        span .Lfast_live, .Lfast_back
        finish
        local trio, TRIPLE
        record 0x1145                   # S_DEFRANGE_REGISTER_REL, for a member
        .short RSP, 1
        .long 36
        span .Lfast_live, .Lfast_back
        finish
        record 0x1143                   # S_DEFRANGE_SUBFIELD_REGISTER, with a gap
        .short ESI, 0
        .long 8
        span .Lfast_live, .Lfast_back
        .short 1, 1
        finish
        local computed
        record STAND_IN                 # S_DEFRANGE
        .long 0
        span .Lfast_live, .Lfast_back
        finish
        record 0x114d                   # S_INLINESITE
        .long 0, 0, 0x1006
        .byte 6, 2, 9, 5, 12, 1, .Lfast_call - fast     # Line 61, column 5, for one byte.
        .byte 6, 4, 7, 1, 12, 1, 2                      # Line 63, after a byte of the caller's.
        .byte 2, 1, 1, 0, 11, 0x21, 4, 1                # Line 64, one byte into the cold part.
        finish
        close 0x114e
        record 0x1111                   # The slot that `left` would have had, which is never filled.
        .long 64, INT
        .short RSP
        finish left
        close
        record STAND_IN                 # S_SEPCODE
        .long 0, 0, .Lcold_end - .Lcold, 0
        .secrel32 .Lcold
        .secrel32 fast
        .secidx .Lcold
        .secidx fast
        finish
        close

        record STAND_IN                 # S_TRAMPOLINE, as an incremental link makes
        .short 0, .Ljump_end - jump_to_plain
        .secrel32 jump_to_plain
        .secrel32 plain
        .secidx jump_to_plain
        .secidx plain
        finish
        record 0x1102                   # S_THUNK32
        .long 0, 0, 0
        span adjustor, .Ladjustor_end
        .byte 0
        finish adjustor
        close
.Lsymbols_end:
        lines main, 0
        lines plain, 1
        lines wrapper, 2
        lines checker, 3
        lines target, 4
        lines fast, 5
        .cv_linetable 6, .Lcold, .Lcold_end
        .cv_filechecksums
        .cv_stringtable
