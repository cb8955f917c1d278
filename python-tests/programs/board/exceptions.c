/* Every way in which a Cortex-M stacks registers, and some faults. */
#include "board.h"

enum { ON_MAIN, ON_PROCESS, MISALIGNED, NESTED, FLOATS, DIVIDE, BUS, UNDEFINED, NULL_CALL, OVERFLOW, TICKS };

static uint64_t process_stack[128];
volatile unsigned ticks;
volatile float real = 1.5f;
void (*volatile callback)(void);

OPAQUE void in_handler(void) {
    sink = 1; // in handler
}

void pended_call(void) {
    in_handler();
    sink = 2;
}

void supervisor_call(void) {
    if (scene == NESTED) {
        WORD(0xe000ed04) = 1 << 28;
        __asm volatile("isb" ::: "memory");
    }
    in_handler();
#ifdef __ARM_FP
    if (scene == FLOATS) {
        __asm volatile("vmov.f32 s0, #-1.0; vmov.f32 s1, #-1.0" ::: "s0", "s1");
        in_handler();
    }
#endif
    sink = 3; // end of handler
}

void tick(void) { ticks++; }

void hard_fault(void) {
    sink = 4; // in fault
    finished();
}

OPAQUE int request(int number) {
    __asm volatile("svc 0" ::: "memory"); // svc
    return number + sink;
}

/* It makes its call with the stack on an odd word. */
__attribute__((naked)) void off_balance(void) {
    __asm volatile("push {r4}; .cfi_def_cfa_offset 4; svc 0; pop {r4}; .cfi_def_cfa_offset 0; bx lr");
}

#ifdef __ARM_FP
OPAQUE float scale(float factor) {
    __asm volatile("svc 0" ::: "memory");
    return factor * real;
}
#else
#define scale(factor) 0
#endif

OPAQUE int divide(int by) {
    return 100 / by; // divide
}

OPAQUE int peek(volatile int *where) {
    return *where; // peek
}

OPAQUE void task(int number) {
    sink = scene == FLOATS ? (int)scale(real + 1) : request(number); // task
    sink++;
}

OPAQUE void work(void) {
    sink = 10; // work
    sink += 1;
    sink += 2;
    sink += 3;
    sink += 4;
}

int main(void) {
    sink = 0;
    WORD(0xe000ed1c) = 0xc0 << 24; /* SVCall is less urgent than PendSV. */
    WORD(0xe000ed14) |= 1 << 4;    /* Dividing by zero traps. */
    switch (scene) {
    case ON_PROCESS:
        __asm volatile("mov r0, sp; msr psp, r0; msr control, %1; isb; msr msp, %0" ::"r"(process_stack + 128), "r"(2) : "r0");
        /* Falls through. */
    default:
        task(41);
        break;
    case MISALIGNED:
        off_balance();
        break;
    case DIVIDE:
        sink = divide(sink);
        break;
    case BUS:
        sink = peek((int *)0x70000000);
        break;
    case UNDEFINED:
        __asm volatile("udf 1");
        break;
    case NULL_CALL:
        callback(); // null call
        break;
    case OVERFLOW:
        __asm volatile("msr psp, %0; msr control, %1; isb; push {r0}" ::"r"(0x70000100), "r"(2));
        break;
    case TICKS:
        start_ticking(2000);
        while (ticks < 3) {} // wait
        for (int turn = 0; turn < 3; turn++) // after wait
            work();
    }
    sink = 5;
    return 0;
}
