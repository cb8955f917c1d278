/* Stands for libSystem, which exists only in memory. */
#include "dyld.h"

long apply(long (*function)(long), long argument) {
    volatile long result = function(argument);
    return result;
}

void idle(void) {
    for (;;) {}
}

void *dlopen(const char *path, int mode) {
    struct all_image_infos *infos = BOOT->infos;
    infos->count++;
    infos->notification(ADDING, 1, &infos->images[infos->count - 1]);
    return infos;
}

/* Finds a thread-local variable from its descriptor, and like Apple's keeps the registers that callers rely on. */
#ifdef __aarch64__
__asm__(".globl __tlv_bootstrap\n.p2align 2\n__tlv_bootstrap: mov x16, #" SPECIFIC_DATA "\n ldr x17, [x0, #8]\n"
        " ldr x16, [x16, x17, lsl #3]\n ldr x17, [x0, #16]\n add x0, x16, x17\n ret");
#else
__asm__(".globl __tlv_bootstrap\n__tlv_bootstrap: mov 8(%rdi), %rax\n mov " SPECIFIC_DATA "(,%rax,8), %rax\n"
        " add 16(%rdi), %rax\n ret");
#endif
