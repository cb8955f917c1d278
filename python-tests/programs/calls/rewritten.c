// Local functions whose convention an optimiser changes.
#include <stdio.h>

volatile int seed = 5, sink;
struct big { long a[4]; };

__attribute__((noinline)) static int unused_result(int n) { return (sink = n) * 1000 + 1; }
__attribute__((noinline)) static int through_pointer(const int *a, const int *b) { return *a * *b + 1; }
__attribute__((noinline)) static int honest(int n) { return n * n + 1; }
__attribute__((noinline)) static struct big in_memory(long n) { return (struct big){{n, n + 1, n + 2, sink}}; }

int six = 6, seven = 7;

int main(void) {
    int a = seed, b = seed + 1;
    unused_result(a);
    int total = through_pointer(&a, &b);
    total += honest(seed);
    struct big big = in_memory(seed);
    printf("%d %ld\n", total, big.a[seed - 4]);
}
