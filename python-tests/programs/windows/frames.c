// Frames of many shapes, for checking the backtrace at every instruction. It needs no library.
#define KEEP __attribute__((noinline))

int _fltused;
volatile long long sink = 1;
volatile double real = 1.5;

KEEP long long leaf(long long value) { return value + sink; }

KEEP long long small(long long value) { return leaf(value) + 1; }

KEEP long long many_integers(long long value) {
    long long a = sink, b = sink, c = sink, d = sink, e = sink, f = sink, g = sink;
    return leaf(value) * a + b * c + d * e + f * g * sink + (a ^ b ^ c ^ d ^ e ^ f ^ g);
}

KEEP long long many_floats(long long value) {
    double a = real, b = real, c = real, d = real, e = real;
    real = (double)(int)leaf(value) * a * b * c * d * e;
    return value;
}

KEEP long long large(long long value) {
    volatile char room[3000];
    room[value & 1] = 1;
    return leaf(room[value & 1]) + 1;
}

KEEP long long huge(long long value) {
    volatile char room[600000];
    room[599990 + (value & 1)] = 1;
    return leaf(room[599990 + (value & 1)]) + 1;
}

KEEP long long dynamic(long long value) {
    volatile char *room = __builtin_alloca((value & 15) + 16);
    long long kept = sink;
    double also = real;
    room[0] = 1;
    real = also * (int)leaf(room[0]);
    return kept + 1;
}

KEEP long long aligned(long long value) {
    _Alignas(64) volatile char room[64];
    room[0] = 1;
    return leaf(room[0]) + value;
}

KEEP long long variadic(int count, ...) {
    __builtin_va_list list;
    __builtin_va_start(list, count);
    long long sum = leaf(__builtin_va_arg(list, long long));
    return sum + __builtin_va_arg(list, long long);
}

KEEP long long two_exits(long long value) {
    long long first = leaf(value);
    if (first & 1)
        return small(first + value);
    sink = value;
    return first;
}

long long (*volatile pointer)(long long) = small;

KEEP long long indirect_tail(long long value) { return pointer(leaf(value) + value); }

#if defined __x86_64__ && defined __clang__
// What Microsoft's compiler does and clang does not: saves by `mov`, one of them after the prologue.
__asm__(".text\n.globl chained\n.def chained; .scl 2; .type 32; .endef\n.seh_proc chained\nchained:\n"
        "mov %rsi,8(%rsp); push %rdi; .seh_pushreg %rdi; sub $48,%rsp; .seh_stackalloc 48\n"
        ".seh_savereg %rsi,64; movaps %xmm6,32(%rsp); .seh_savexmm %xmm6,32; .seh_endprologue\n"
        "xor %esi,%esi; xor %edi,%edi; xorps %xmm6,%xmm6\n"
        ".seh_startchained; mov %rbx,72(%rsp); .seh_savereg %rbx,72; .seh_endprologue\n"
        "xor %ebx,%ebx; call leaf; mov 72(%rsp),%rbx; mov 64(%rsp),%rsi; movaps 32(%rsp),%xmm6\n"
        "add $48,%rsp; pop %rdi; ret; .seh_endchained\n.seh_endproc\n");
long long chained(long long value);
#else
#define chained small
#endif

KEEP long long tour(void) {
    long long sum = small(1) + many_integers(2) + many_floats(3) + large(4) + huge(5) + dynamic(6);
    sum += aligned(7) + variadic(2, 8LL, 9LL) + two_exits(0) + two_exits(1) + indirect_tail(2);
    return sum + chained(3);
}

KEEP void crash(volatile int *nowhere, int value) {
    *nowhere = value; // crashes
    sink = 0;
}

KEEP void prepare(int value) {
    crash((int *)16, value + 1); // calls crash
    sink = 0;
}

int start(void) {
    sink = tour();
    prepare(41); // after the tour
    return 0;
}
