// Thumb code whose instructions do not all run, with branches of every kind and data in between.
    .syntax unified
    .thumb
    .globl _start
    .thumb_func
_start:
    movs r0, #1
    cmp r0, #1
    itete eq
    moveq r1, #10
    movwne r1, #2000
    addweq r1, r1, #300
    movne r1, #40
    itt ne
    movne r1, #0
    bne _start
    tbb [pc, r0]
table:
    .byte (wrong - table) / 2, (chosen - table) / 2
wrong:
    udf #0
chosen:
    cbz r0, 3f
    cbnz r0, 1f
3:  udf #0
1:  blx in_arm
    ldr r2, constant
    ldr.w pc, last
    .align 2
constant:
    .word 0x12345678
last:
    .word done + 1
done:
    b done

    .arm
    .type in_arm, %function
in_arm:
    push {r4, lr}
    cmp r0, #0
    popeq {r4, pc}
    addne pc, pc, r0, lsl #2
    udf #0
    udf #0
    ldrne pc, [pc, r0, lsl #2]
    udf #0
    .word 0, 2f
2:  ldr r4, [sp], #4
    ldr pc, [sp], #4
