// Threads that all come to one breakpoint at once, and then each write one variable.
#include <windows.h>

enum { THREADS = 4, ROUNDS = 10 };

volatile long started, done;
volatile int last;

__attribute__((noinline)) void tick(void) {
    InterlockedIncrement(&done);
}

static DWORD WINAPI work(void *go) {
    // winedbg cannot hold a thread that has yet to start, so the last to start lets them all go.
    if (InterlockedIncrement(&started) == THREADS)
        SetEvent(go);
    WaitForSingleObject(go, INFINITE);
    for (int round = 0; round < ROUNDS; round++)
        tick();
    return 0;
}

static DWORD WINAPI finish(void *unused) {
    last = 5;
    return 0;
}

int main(void) {
    HANDLE go = CreateEventA(0, TRUE, FALSE, 0), threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = CreateThread(0, 0, work, go, 0, 0);
    WaitForMultipleObjects(THREADS, threads, TRUE, INFINITE);
    WaitForSingleObject(CreateThread(0, 0, finish, 0, 0, 0), INFINITE); // all done
    return done;
}
