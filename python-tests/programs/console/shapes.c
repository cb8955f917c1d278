#include <stdio.h>
#include <stdlib.h>

typedef struct point {
    int x, y;
} point_t;

struct shape {
    const char *name;
    point_t corner;
    struct shape *next;
};

int numbers[8] = {10, 20, 30, 40, 50, 60, 70, 80};
char words[] = "one\0two\0three";
static int total;
const char *hostile = "\033]0;owned\007";

static int area(struct shape *shape, int scale) {
    int result = shape->corner.x * shape->corner.y; // in area
    result *= scale;
    return result; // area returns
}

static int measure(struct shape *shape, int scale) {
    int sum = 0;
    for (; shape; shape = shape->next)
        sum += area(shape, scale); // calls area
    return sum;
}

int main(int argc, char **argv) {
    struct shape small = {"small", {2, 3}, NULL}; // first line
    struct shape large = {"large", {20, 30}, &small};
    for (int round = 1; round <= 3; round++)
        total += measure(&large, round); // calls measure
    printf("total=%d\n", total);         // prints
    return argc > 1 ? atoi(argv[1]) : 0;
}
