// A `switch` as gcc compiles it for a Cortex-M0, in functions that GNU as describes.
    .syntax unified
    .thumb
    .globl _start
    .type _start, %function
_start:
    movs r0, #1
    bl choose
    udf #0
    .size _start, . - _start

    .type choose, %function
choose:
    push {lr} // enters
    bl __gnu_thumb1_case_uqi // switches
1:  .byte (2f - 1b) / 2, (3f - 1b) / 2
2:  udf #0
3:  movs r0, #7 // second case
    pop {pc}
    .size choose, . - choose
