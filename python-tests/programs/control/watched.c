/* Values that change in every way that a watchpoint must follow. */
#include <setjmp.h>
#include <stdio.h>

struct node { int weight; } first = {1}, second = {2}, *current;
struct { unsigned low : 4, high : 4; } bits;
long wide[16];
volatile int counter, seen;
static jmp_buf escape;

void recurse(int depth) {
    int local = depth;
    if (depth > 0) { // recurse test
        recurse(depth - 1);
    }
    local += 10;
}

void abandon(void) {
    int doomed = 1;
    longjmp(escape, doomed); // abandon jump
}

void reuse(void) {
    for (volatile int slot[8], i = 0; i < 8; i++) slot[i] = 99;
}

int main(void) {
    counter = 0; // main first
    for (int i = 1; i <= 5; i++) counter = i * 10;
    seen = counter;
    current = &first;
    first.weight = 5;
    current = &second;
    first.weight = 6;
    second.weight = 7;
    bits.high = 3; // main bits
    bits.low = 9;
    wide[11] = 4;
    recurse(2);
    if (!setjmp(escape)) abandon();
    reuse();
    puts("done");
    return 0;
}
