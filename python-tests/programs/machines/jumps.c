// On i386, gcc has more arguments on the stack when `setjmp` returns than when `leave` would.
#include <setjmp.h>

static jmp_buf back;

static void leave(void) { longjmp(back, 1); }

int main(void) {
    if (setjmp(back)) // sets the jump
        return 3;
    leave(); // leaves
}
