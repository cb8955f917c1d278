// Functions with every common shape of frame, to be stepped through one instruction at a time.
#include "start.h"
#include <stdarg.h>

volatile long sink, one = 1;
volatile double ratio = 1.5;

KEEP long leaf(long n) { return sink = n * 3; }

long (*volatile chosen)(long) = leaf;

KEEP long many_saved(long a, long b, long c) {
    double kept = ratio, also = ratio;
    long first = leaf(a), second = leaf(b + first);
    ratio = kept + also;
    return first * a + second * b + c;
}

KEEP long early_return(long n) { return n < 2 ? n : early_return(n - 1) ^ leaf(n); }

KEEP long sized(long n) {
    volatile char *bytes = __builtin_alloca(n * 24);
    bytes[n] = 1;
    return leaf(bytes[n]) + n;
}

KEEP long aligned(long n) {
    _Alignas(64) volatile long block = n;
    return leaf(block) + block;
}

KEEP long huge(long n) {
    volatile char bytes[70000];
    bytes[n] = 1;
    return leaf(bytes[n]) + n;
}

KEEP long variadic(int count, ...) {
    va_list list;
    va_start(list, count);
    long last = leaf(va_arg(list, long));
    va_end(list);
    return last + count;
}

KEEP long jumps_on(long n) { return chosen(leaf(n) + n); }

KEEP long table(long n) {
    switch (n) {
    case 0: return huge(n) + 1;
    case 1: return sized(n) * 2;
    case 2: return aligned(n) - 3;
    case 3: return many_saved(n, 1, 2) ^ 4;
    case 4: return jumps_on(leaf(n));
    case 5: return variadic(1, n) + 5;
    default: return n;
    }
}

#if __STDC_HOSTED__
#include <stdlib.h>

KEEP int compare(const void *a, const void *b) { return leaf(*(const int *)a) - *(const int *)b * 3; }

KEEP long workload(void) {
    int numbers[] = {3, 1};
    qsort(numbers, one + 1, sizeof *numbers, compare);
    return numbers[0];
}
#else
KEEP long workload(void) {
    long total = early_return(one + 1);
    for (long n = 0; n < one + 5; n++)
        total += table(n);
    return total;
}
#endif

int main(void) {
    // Values that differ from whatever the callees put in the same registers.
    long a = one + 1000, b = one + 2000, c = one + 3000;
    double x = ratio + 100, y = ratio + 200;
    sink = workload();
    ratio = x * ratio + y;
    return (a ^ sink) * b + c == 0;
}
