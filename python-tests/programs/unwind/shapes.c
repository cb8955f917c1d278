// Functions with every common shape of frame, to be stepped through one instruction at a time.
#include <alloca.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define KEEP __attribute__((noinline)) static
volatile long sink;

KEEP long leaf(long n) { return sink = n * 3; }

KEEP long many_saved(long a, long b, long c, long d) {
    long first = leaf(a), second = leaf(b + first), third = leaf(c + second);
    return leaf(d) + first * a + second * b + third * c;
}

KEEP long early_return(long n) {
    if (n < 2)
        return n;
    return early_return(n - 1) * leaf(n) + early_return(n - 2);
}

KEEP long sized(long n) {
    volatile char *bytes = alloca(n * 24);
    bytes[n] = 1;
    return leaf(bytes[n]) + n;
}

KEEP long aligned(long n) {
    _Alignas(64) volatile long block[8] = {n};
    return leaf(block[0]) + block[1];
}

KEEP long table(long n) {
    switch (n) {
    case 0: return leaf(n) + 1;
    case 1: return sized(n) * 2;
    case 2: return aligned(n) - 3;
    case 3: return many_saved(n, 1, 2, 3) ^ 4;
    case 4: return leaf(n + sink);
    case 5: abort();
    default: return n;
    }
}

KEEP long spilled(long a, long b, long c, long d, long e, long f, long g, long h) {
    return leaf(a + b + c + d + e + f) + g * h;
}

KEEP int compare(const void *a, const void *b) { return leaf(*(const int *)a) - *(const int *)b * 3; }

__attribute__((noinline)) long workload(long one) {
    long total = early_return(one + 2);
    for (long n = 0; n < one + 4; n++)
        total += table(n);
    total += spilled(total, sink, sink, sink, sink, sink, sink, one);
    int numbers[] = {3, 1, 2};
    qsort(numbers, one + 2, sizeof *numbers, compare);
    sink = time(NULL); // In the vDSO. Its clock_gettime would retry for ever when stepped.
    return total + numbers[0];
}

int main(int argc, char **argv) {
    sink = workload(argc);
    return argv == NULL;
}
