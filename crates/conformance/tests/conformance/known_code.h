/* Code whose every instruction the tests know, for each kind of subject. */

#ifdef __i386__
#define IN_REGISTERS __attribute__((regparm(3)))
#else
#define IN_REGISTERS
#endif

void slide(void), own_trap(void);
IN_REGISTERS void blocking_read(int descriptor, char *buffer, long size);
double load_floats(void);
/* Only on ARM. */
void store_widely(volatile char *place), increment(volatile long *number);
int keep_across_syscall(int value);

#ifdef __APPLE__
#define LABEL(name) ".globl _" #name "\n_" #name ": "
#define X86_64_READ "mov $0x2000003, %eax\n"
#define AARCH64_READ "mov x16, 3\n"
#else
#define LABEL(name) ".globl " #name "\n" #name ": "
#define X86_64_READ "xor %eax, %eax\n"
#define AARCH64_READ "mov x8, 63\n"
#endif
#ifdef __arm__
#define FUNCTION(name) ".globl " #name "\n .thumb_func\n" #name ": "
#else
#define FUNCTION LABEL
#endif

#if defined __x86_64__
__asm__(FUNCTION(slide) ".rept 20\n nop\n .endr\n" LABEL(slide_end) "ret\n"
        FUNCTION(blocking_read) X86_64_READ LABEL(read_call) "syscall\n nop\n ret\n"
        FUNCTION(own_trap) "int3\n ret\n"
        FUNCTION(load_floats) "fld1\n mov $0x1234, %eax\n movq %rax, %xmm0\n"
        LABEL(floats_loaded) "fstp %st(0)\n ret\n");
#elif defined __i386__
__asm__(FUNCTION(slide) ".rept 20\n nop\n .endr\n" LABEL(slide_end) "ret\n"
        FUNCTION(blocking_read) "push %ebx\n mov %eax, %ebx\n xchg %ecx, %edx\n mov $3, %eax\n"
        LABEL(read_call) "int $0x80\n nop\n pop %ebx\n ret\n"
        FUNCTION(own_trap) "int3\n ret\n"
        FUNCTION(load_floats) "fld1\n mov $0x1234, %eax\n movd %eax, %xmm0\n"
        LABEL(floats_loaded) "fstp %st(0)\n sub $8, %esp\n movq %xmm0, (%esp)\n fldl (%esp)\n add $8, %esp\n ret\n");
#elif defined __aarch64__
__asm__(FUNCTION(slide) ".rept 20\n nop\n .endr\n" LABEL(slide_end) "ret\n"
        FUNCTION(blocking_read) AARCH64_READ LABEL(read_call) "svc 0\n nop\n ret\n"
        FUNCTION(own_trap) "brk 0\n ret\n"
        FUNCTION(load_floats) "mov x0, 0x1234\n fmov d0, x0\n" LABEL(floats_loaded) "ret\n"
        FUNCTION(store_widely) "mov x1, -1\n" LABEL(wide_store) "stp x1, x1, [x0]\n ret\n"
        FUNCTION(increment) "nop\n nop\n"
        LABEL(exclusive_load) "1: ldxr w1, [x0]\n add w1, w1, 1\n stxr w2, w1, [x0]\n cbnz w2, 1b\n ret\n"
        FUNCTION(keep_across_syscall) "mov x7, x0\n mov x0, 0\n mov x8, 173\n svc 0\n"
        "cmp x0, 0\n csel x0, x7, xzr, gt\n ret\n");
#elif defined __arm__
__asm__(".syntax unified\n .thumb\n"
        FUNCTION(slide) ".rept 20\n nop\n .endr\n" LABEL(slide_end) "bx lr\n"
        FUNCTION(blocking_read) "push {r7, lr}\n movs r7, 3\n" LABEL(read_call) "svc 0\n nop\n pop {r7, pc}\n"
        FUNCTION(own_trap) "udf 1\n bx lr\n"
        FUNCTION(load_floats) "movw r0, 0x1234\n movs r1, 0\n vmov d0, r0, r1\n" LABEL(floats_loaded) "bx lr\n"
        FUNCTION(store_widely) "mvn r1, 0\n mov r2, r1\n mov r3, r1\n mov r12, r1\n"
        LABEL(wide_store) "stm r0, {r1, r2, r3, r12}\n bx lr\n"
        FUNCTION(increment) "nop\n nop\n"
        LABEL(exclusive_load) "1: ldrex r1, [r0]\n adds r1, 1\n strex r2, r1, [r0]\n cmp r2, 0\n bne 1b\n bx lr\n"
        FUNCTION(keep_across_syscall) "push {r7, lr}\n mov r12, r0\n movs r0, 0\n movs r7, 64\n svc 0\n"
        "cmp r0, 0\n it gt\n movgt r0, r12\n pop {r7, pc}\n");
#endif
