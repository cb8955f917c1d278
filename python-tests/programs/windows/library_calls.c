// Leaves frames through the C runtime, and is called back by it.
#include <setjmp.h>
#include <stdlib.h>

static jmp_buf back;

static void leap(void) { longjmp(back, 1); }

static int compare(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

int main(void) {
    int numbers[] = {3, 1, 2};
    if (!setjmp(back))
        leap(); // leaps
    else
        qsort(numbers, 3, sizeof *numbers, compare); // sorts
    return numbers[0];
}
