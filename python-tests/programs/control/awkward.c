/* Is stopped or called at a moment when meddling could harm it. Its argument chooses the moment. */
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

volatile int released, *nowhere;

int shared(int number) { return number + 1; }

/* The child interrupts the debugger, and then waits for it. */
static void *forker(void *unused) {
    int status, debugger = getppid();
    if (vfork() == 0) {
        kill(debugger, SIGINT);
        while (!released) usleep(100);
        _exit(shared(6));
    }
    wait(&status);
    printf("child status %#x\n", status);
    return unused;
}

/* For a call, whose child is still there when the debugger has had the interrupt. */
int interrupted_in_vfork(void) {
    int debugger = getppid();
    if (vfork() == 0) {
        kill(debugger, SIGINT);
        for (int i = 0; i < 10000; i++) sched_yield();
        _exit(0);
    }
    for (;;) pause();
}

static void crash(int signal) { *nowhere = signal; }

void crash_in_handler(void) { raise(SIGUSR1); }

void block(int signal) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, signal);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

int main(int argc, char **argv) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    signal(SIGUSR1, crash);
    signal(SIGSEGV, _exit);
    if (strcmp(argv[1], "vfork") == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, forker, NULL);
        pthread_join(thread, NULL);
    } else if (strcmp(argv[1], "blocked") == 0) {
        block(SIGSEGV);
    } else if (strcmp(argv[1], "dlopen") == 0) {
        dlopen(argv[2], RTLD_NOW);
    }
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask); // ready
    printf("blocked: %d %d\n", sigismember(&mask, SIGUSR1), sigismember(&mask, SIGUSR2));
    if (signal(SIGSEGV, SIG_DFL) == _exit && sigismember(&mask, SIGSEGV)) puts("faults are handled and blocked");
}
