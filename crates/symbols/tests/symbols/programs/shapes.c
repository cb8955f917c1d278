#include <stdio.h>

enum kind { TRIANGLE = 3, HEXAGON = 6, UNKNOWN = -1 };

struct shape {
    const char *name;
    enum kind kind;
    unsigned filled : 1, corners : 11;
    int grid[2][3];
};

int total = 7;
static __thread int per_thread = 9;
int helper(int value);

static inline __attribute__((always_inline)) int twice(int value) {
    return helper(value) * 2; // in twice
}

__attribute__((noinline)) int measure(struct shape *shape, int scale) {
    int sum = twice(scale); // first in measure

    for (int side = 0; side < shape->kind; side++) // the loop
        sum += helper(side) + per_thread++;
    return sum + total;
}

int main(int argc, char **argv) {
    struct shape tile = {argv[0], HEXAGON, 1, 6, {{0}}};
    printf("%d\n", measure(&tile, argc) + twice(argc));
}
