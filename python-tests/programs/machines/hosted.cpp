// The ways in which the C and C++ libraries take control from a program, and give it back.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static jmp_buf back;
static volatile int sink;
static const char *volatile word = "seven";

void on_fault(int number) {
    sink = number; // in plain handler
    longjmp(back, 1);
}

void on_signal(int number, siginfo_t *, void *) {
    sink = number; // in handler with information
}

int faulty(int *pointer, double kept) {
    return *pointer + kept; // faults
}

void jumper(int depth) {
    if (depth)
        jumper(depth - 1);
    longjmp(back, 2);
}

struct Guard {
    ~Guard() { sink++; }
};

void thrower(long what) {
    Guard guard;
    throw what;
}

void *worker(void *argument) {
    return argument; // in worker
}

int length_of(const char *text) {
    return strlen(text); // measures
}

int main() {
    struct sigaction action = {};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGUSR1, &action, nullptr);
    signal(SIGSEGV, on_fault);
    kill(getpid(), SIGUSR1); // sends
    if (!setjmp(back))
        faulty(nullptr, 2.5); // calls faulty
    if (!setjmp(back)) // sets the jump
        jumper(2); // jumps
    try { // after the jump
        thrower(1); // throws
    } catch (long) { // catches first
        sink = 7; // in the handler
    }
    try {
        throw 'c';
    } catch (char) {
    }
    try {
        thrower(2);
    } catch (long) { // catches again
    }
    sink = length_of(word); // calls length_of
    pthread_t thread;
    pthread_create(&thread, nullptr, worker, &thread);
    pthread_join(thread, nullptr);
    return sink;
}
