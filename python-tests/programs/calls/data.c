// Data for compiled statements to read and change.
#include <stdio.h>
#include <stdlib.h>

struct node { const char *name; struct node *next; };
struct __attribute__((packed)) flags { signed low : 3; unsigned long wide : 62; unsigned high : 7; };

struct node last = {"three", NULL}, middle = {"two", &last}, first = {"one", &middle};
struct flags flags = {-1, 5, 100};
int unsorted[5] = {4, 1, 5, 2, 3};
volatile int zero;

__attribute__((noinline)) void ready(void) { zero = 0; }

// With optimisation, both parameters stay in registers.
__attribute__((noinline)) long accumulate(long total, double scale) {
    total += zero;
    total *= scale;
    fflush(stdout);
    printf("total=%ld\n", total);
    return total;
}

int main(void) {
    ready();
    accumulate(zero + 10, zero + 2);
    printf("low=%d wide=%lu high=%u first=%d\n", flags.low, (unsigned long)flags.wide, flags.high, unsorted[0]);
}
