/* RISC-V's traps, taken by a compiled handler and by a hand-written one. */
#include "board.h"

enum { ECALL, LOAD, ILLEGAL, TIMER, BY_HAND, NESTED, REENABLED };

#define READ(name) ({ long value; __asm volatile("csrr %0, " #name : "=r"(value)); value; })
#define WRITE(name, value) __asm volatile("csrw " #name ", %0" ::"r"(value))
#define TIMER_COMPARE ((volatile uint32_t *)0x2004000)

volatile int ticks, depth;

OPAQUE void in_handler(void) {
    sink = 1; // in handler
}

__attribute__((interrupt, aligned(4))) void trap(void) {
    if (scene == NESTED && !depth++)
        __asm volatile("ecall");
    if (scene == REENABLED)
        __asm volatile("csrsi mstatus, 8");
    in_handler();
    if (READ(mcause) < 0) {
        TIMER_COMPARE[1] = -1;
        ticks++;
    } else {
        WRITE(mepc, READ(mepc) + ((*(char *)READ(mepc) & 3) == 3 ? 4 : 2));
    }
}

#if __riscv_xlen == 64
#define STORE "sd"
#else
#define STORE "sw"
#endif
void by_hand(void), vectors(void);
__asm(".text; .balign 64; .type vectors, @function; vectors: j by_hand; .size vectors, . - vectors\n"
      ".type by_hand, @function; by_hand: addi sp, sp, -32; " STORE " ra, 0(sp); " STORE " a0, 8(sp)\n"
      "li a0, 99; call in_handler; 1: j 1b; .size by_hand, . - by_hand");

OPAQUE int request(int number) {
    __asm volatile("ecall" ::: "memory"); // ecall
    return number + sink;
}

OPAQUE int peek(volatile int *where) {
    return *where; // peek
}

OPAQUE void task(int number) {
    sink = request(number); // task
    sink++;
}

int main(void) {
    sink = 0;
    WRITE(mtvec, scene == BY_HAND ? (long)vectors + 1 : (long)trap);
    if (scene == LOAD) {
        sink = peek((int *)0x1f00000);
    } else if (scene == ILLEGAL) {
        __asm volatile("unimp");
    } else if (scene == TIMER) {
        TIMER_COMPARE[0] = TIMER_COMPARE[1] = 0;
        WRITE(mie, 1 << 7);
        __asm volatile("csrsi mstatus, 8"); // let in
        while (!ticks) {}                   // wait
    } else {
        task(41);
    }
    sink = 5; // done
    return 0;
}
