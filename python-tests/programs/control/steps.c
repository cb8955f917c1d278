/* Calls, loops, recursion, inlining and non-local jumps, with a marker on each line that a test names. */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

volatile int sink;
static jmp_buf escape;

APART int leaf(int n) {
    sink += n; // leaf first
    return sink; // leaf return
}

APART int factorial(int n) { return n <= 1 ? 1 : n * factorial(n - 1); } // factorial

static inline __attribute__((always_inline)) int inner(int n) {
    sink = n; // inner first
    sink = leaf(n + 1); // inner call
    return sink + 1;
}

APART int outer(int n) {
    sink = 1; // outer first
    int got = inner(n); // outer call
    sink = got; // outer after
    return got;
}

APART int loop(int count) {
    int sum = 0; // loop first
    for (int i = 0; i < count; i++) { // loop head
        sum += leaf(i); // loop body
    }
    return sum; // loop after
}

APART void leave(int depth) {
    if (depth == 0) {
        longjmp(escape, 1); // leave jump
    }
    leave(depth - 1);
    sink = -1;
}

APART void jumper(void) {
    if (setjmp(escape) == 0) {
        leave(3); // jumper call
    }
    sink = 77; // jumper after
}

APART int tail(int n) {
    return leaf(n * 2); // tail call
}

static void on_signal(int number) {
    sink = number; // handler first
}

int main(int argc, char **argv) {
    signal(SIGUSR1, on_signal); // main first
    int total = factorial(4 + argc); // main factorial
    total += outer(argc); // main outer
    total += loop(3 + argc); // main loop
    jumper(); // main jumper
    sink = tail(argc); // main tail
    sink = strlen(argv[0]); // main library
    raise(SIGUSR1); // main raise
    printf("total=%d sink=%d\n", total, sink); // main print
    return 0;
}
