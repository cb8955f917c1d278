/* Parameters that an optimiser leaves on the stack or drops, with no library beneath. */
#define KEEP __attribute__((noinline))
struct triple { long long a, b, c; };
volatile int sink = 1;

KEEP void note(const void *address) {
    sink = address != 0;
}

KEEP int crowded(int a, int b, int c, int d, int e, int f, int g, int h, int ninth, struct triple last) {
    int copy = a + 40;
    note(&copy);
    note(&ninth);
    note(&last);
    return ninth + last.b + copy;
}

static KEEP int shifted(int unused, int used) {
    return used * 2 + sink;
}

static KEEP int intact(int first, int second) {
    return first * 10 + second + sink;
}

KEEP struct triple built(int count) {
    int cells[count]; /* first of built */
    struct triple result = {count, 2, 3};
    note(cells);
    return result;
}

void start(void) {
    crowded(sink, 2, 3, 4, 5, 6, 7, 8, 9, built(sink));
    sink = shifted(sink, sink) + intact(sink, sink);
    for (;;)
        ;
}
