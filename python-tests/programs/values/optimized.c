// Variables that optimisation moves, splits or removes. The program prints what each one holds.
#include <stdio.h>

struct pair { long count; double ratio; };
volatile long sink;

__attribute__((noinline)) void leaf(long value) {
    sink = value; // leaf
    __asm__ volatile("" ::: "rdi", "rsi", "rdx", "rcx", "xmm0", "xmm1");
}

static inline long through(const long *pointer, const char *label) {
    leaf(*pointer + label[0]);
    return *pointer * 2;
}

__attribute__((noinline)) long middle(long passed, struct pair pair, float scale) {
    long kept = passed * 3 + sink;
    const int folded = 4096;
    long total = through(&kept, "x");
    leaf(total);
    return kept + folded + pair.count + (long)(pair.ratio * scale);
}

__attribute__((noinline)) long forgets(long forgotten) {
    leaf(forgotten + 1);
    return sink;
}

int main(int argc, char **argv) {
    long total = middle(argc + 10, (struct pair){argc + 313, argc + 1.5}, argc * 0.25f);
    total += forgets(700);
    printf("total=%ld\n", total);
    return argv == NULL;
}
