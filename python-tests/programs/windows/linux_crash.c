// A Linux program for LLDB to write a minidump of.
#include <pthread.h>
#include <unistd.h>

volatile int changed = 5, ready;
int *volatile nowhere;

static void *idle(void *unused) {
    for (ready = 1;;)
        pause();
    return unused;
}

__attribute__((noipa)) void store(int *where, int value) { *where = value; }

int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, idle, 0);
    while (!ready) {
    }
    changed = 6;
    store(nowhere, 42);
    return changed;
}
