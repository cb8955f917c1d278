// What processors do differently: atomic loops, conditional instructions, and pointers with extra bits.
#include "start.h"

struct pair {
    int first, second;
} pair = {3, 4};
int counter;
volatile int sink;

KEEP int twice(int n) {
    return 2 * n; // in twice
}

int (*volatile pointer)(int) = twice;

KEEP void count(void) {
    int expected = 1;
    __atomic_fetch_add(&counter, 1, __ATOMIC_RELAXED); // adds
    __atomic_compare_exchange_n(&counter, &expected, 5, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED); // swaps
    __atomic_compare_exchange_n(&counter, &expected, 9, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED); // fails
    sink = counter; // counted
}

KEEP float blend(float a, float b, double c) {
    sink = twice(1);
    return a * b + c; // blends
}

#ifdef __arm__
#ifdef __thumb__
#define OTHER_SET __attribute__((target("arm")))
#else
#define OTHER_SET __attribute__((target("thumb")))
#endif
#else
#define OTHER_SET
#endif

// The linker is told to put this out of a branch's reach.
KEEP OTHER_SET __attribute__((section(".far"))) int distant(int n) {
    return n + 1; // in distant
}

KEEP int reads(struct pair *tagged) {
    tagged->second = 40; // writes through the tag
    return tagged->first;
}

int main(void) {
    count();
    sink = distant(5); // calls distant
    sink = pointer(6); // calls through the pointer
#ifdef __aarch64__
    sink = reads((struct pair *)((unsigned long)&pair | 0xb4ul << 56));
#endif
    sink = blend(1.5f, 2.5f, 0.25);
    return 0;
}
