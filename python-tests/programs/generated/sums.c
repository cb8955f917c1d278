/* What lli compiles and runs. The C library calls back into it, so its frames lie on both sides of others. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct point { int x, y; };

int total = 100;
volatile int released = 1;

static int by_column(const void *left, const void *right) {
    const struct point *a = left, *b = right;
    return a->x - b->x; // comparing
}

__attribute__((noinline)) int accumulate(struct point *points, int count) {
    for (int index = 0; index < count; index++)
        total += points[index].y; // adding
    return total;
}

int main(int count, char **words) {
    struct point points[] = {{3, 30}, {1, 10}, {2, 20}};
    if (count > 1) {
        alarm(120);
        released = 0;
        puts("waiting");
        fflush(stdout);
        while (!released) usleep(1000); // waiting
    }
    qsort(points, 3, sizeof *points, by_column); // sorting
    printf("total %d\n", accumulate(points, 3)); // calling
    return 0;
}
