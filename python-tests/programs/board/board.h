/* Start-up code for QEMU's MPS2 boards and its RISC-V virt machine. A program includes it once. */
#include <stdint.h>

#define OPAQUE __attribute__((noinline))
#define WORD(address) (*(volatile uint32_t *)(address))

extern uint32_t data_image[], data_start[], data_end[], bss_end[], stack_top[];
int main(void);
/* The tests set this at `main`, to choose what a program does. */
volatile int scene;
volatile int sink;

OPAQUE void finished(void) {
    for (;;)
        sink++;
}

void start(void) {
    volatile uint32_t *to = data_start;
    for (uint32_t *from = data_image; to < data_end;)
        *to++ = *from++;
    while (to < bss_end)
        *to++ = 0;
    main();
    finished();
}

#ifdef __arm__
void reset(void) {
#ifdef __ARM_FP
    WORD(0xe000ed88) = 0xf << 20;
    __asm volatile("isb");
#endif
    start();
    sink = 0;
}

__attribute__((weak)) void hard_fault(void), supervisor_call(void), pended_call(void), tick(void);

__attribute__((section(".vectors"), used)) void *const vectors[16] = {
    stack_top, reset, [3] = hard_fault, [11] = supervisor_call, [14] = pended_call, [15] = tick};

static inline void start_ticking(uint32_t period) {
    WORD(0xe000e014) = period;
    WORD(0xe000e010) = 7;
}

static inline long semihost(long operation, const void *argument) {
    register long result __asm("r0") = operation;
    register const void *block __asm("r1") = argument;
    __asm volatile("bkpt 0xab" : "+r"(result) : "r"(block) : "memory");
    return result;
}
#else
__attribute__((naked, section(".start"))) void reset(void) {
    __asm volatile("la sp, stack_top; call start");
}

static inline long semihost(long operation, const void *argument) {
    register long result __asm("a0") = operation;
    register const void *block __asm("a1") = argument;
    __asm volatile(".balign 16; .option push; .option norvc; slli zero, zero, 31; ebreak; srai zero, zero, 7; .option pop"
                   : "+r"(result)
                   : "r"(block)
                   : "memory");
    return result;
}
#endif
