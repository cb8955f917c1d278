/* Secure code on an MPS2 AN505 is interrupted by a non-secure handler, which is one instruction in RAM. */
#include "board.h"

#define NON_SECURE 0x200000

OPAQUE void secret(void) {
    __asm volatile("movs r0, #10; movs r4, #44; str %1, [%0]; isb" ::"r"(0xe002ed04), "r"(1 << 28) : "r0", "r4");
    sink = 1;
}

int main(void) {
    WORD(0x10000000 + NON_SECURE + 14 * 4) = NON_SECURE + 0x101; /* PendSV's vector */
    WORD(0x10000000 + NON_SECURE + 0x100) = 0xe7fe;              /* b . */
    WORD(0x58007018) = 64;                                       /* The memory's own protection */
    WORD(0x5800701c) = -1;
    WORD(0xe000eddc) = NON_SECURE; /* The attribution unit */
    WORD(0xe000ede0) = (NON_SECURE + 0xfe0) | 1;
    WORD(0xe000edd0) = 1;
    WORD(0xe002ed08) = NON_SECURE; /* The non-secure vector table */
    /* QEMU shows a debugger only the memory that the running code may see. */
    __asm volatile("dsb; isb; mov sp, %0" ::"r"(NON_SECURE + 0x800));
    secret();
    return 0;
}
