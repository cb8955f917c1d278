/* A library for linker.c. -DNAME names its entry and its thread-local variable, and -DSTART is that one's value. */
#define JOINED(left, right) left##right
#define CALLS(name) JOINED(name, _calls)

_Thread_local int CALLS(NAME) = START;

int NAME(int n) {
    CALLS(NAME) += n; // counting
    return CALLS(NAME);
}
