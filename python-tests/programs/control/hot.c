/* A hot loop over values of many types, which checks its own results. Its argument adds a hazard. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noipa, noinline))

struct sample {
    signed char small;
    unsigned short half;
    int wide : 13;
    unsigned flag : 1;
    unsigned long whole;
    int cells[4];
    struct sample *next;
} sample;

volatile long sink;
volatile sig_atomic_t strays;
extern char __executable_start, etext;

APART void visit(int i, unsigned u, struct sample *s) {
    sink = i + u + s->small; // visit
}

APART long choose(long i) {
    long r = 0;
    switch (i & 7) {
    case 0: r++; case 1: r++; case 2: r += 3; case 3: r ^= 9; break;
    case 4: r--; case 5: r--; case 6: r *= 5; default: r += i;
    }
    return r;
}

APART long add(long sum, long i) {
    return sum + choose(i); // add
}

static void *work(void *rounds) {
    long sum = 0;
    for (long i = 0; i < (long)rounds; i++) sum = add(sum, i);
    return (void *)sum;
}

/* Counts the signals that interrupted code which is neither the program's nor a library's. */
static void on_alarm(int number, siginfo_t *info, void *context) {
#if __aarch64__
    char *pc = (char *)((ucontext_t *)context)->uc_mcontext.pc;
#else
    char *pc = (char *)((ucontext_t *)context)->uc_mcontext.gregs[16];
#endif
    strays += pc < &__executable_start;
}

static void block_handled_faults(void) {
    sigset_t all;
    sigfillset(&all);
    signal(SIGSEGV, _exit);
    sigprocmask(SIG_BLOCK, &all, 0);
}

int main(int argc, char **argv) {
    const char *hazard = argc > 1 ? argv[1] : "";
    if (strcmp(hazard, "signals") == 0) {
        sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = on_alarm, .sa_flags = SA_SIGINFO | SA_RESTART}, 0);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, 0);
        pthread_t threads[3];
        long total = 0;
        for (int i = 0; i < 3; i++) pthread_create(&threads[i], 0, work, (void *)2000000L);
        for (int i = 0; i < 3; i++) {
            void *sum;
            pthread_join(threads[i], &sum);
            total += (long)sum;
        }
        printf("total=%ld strays=%d\n", total, strays);
    } else if (strcmp(hazard, "fork") == 0) {
        work((void *)100L);
        if (fork() == 0) _exit(work((void *)1000L) == 0);
        int status;
        wait(&status);
        printf("child status %d, shell status %d, sum %ld\n", status, system("exit 0"), (long)work((void *)100L));
    } else if (strcmp(hazard, "blocked") == 0) {
        block_handled_faults();
    } else if (strcmp(hazard, "long") == 0) {
        printf("sum %ld\n", (long)work((void *)50000000L));
    }
    unsigned long state = 1;
    for (int i = -100; i < 100; i++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        sample = (struct sample){state >> 56, state >> 40, state >> 20, state >> 63, state, {i, -i, 7, state >> 60}};
        sample.next = i < 50 ? &sample : 0;
        if (i == 0 && strcmp(hazard, "blocked later") == 0) block_handled_faults();
        visit(i, state >> 32, &sample);
    }
    if (signal(SIGSEGV, SIG_DFL) == _exit) puts("handler intact");
    return 0;
}
