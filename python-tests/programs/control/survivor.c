// Works in several threads, kills its own debugger at a moment that the debugger sets, and then checks itself.
// Each line of input names the debugger and a signal, and gets a line with the verdict.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define WORKERS 3
#define NOINLINE __attribute__((noinline))

extern char __executable_start[], etext[];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t workers[WORKERS];
static atomic_long rounds[WORKERS], sent, received;
static int debugger, weapon, counted;
volatile long fuse, watched;
int zero, *volatile sometimes_wild = &zero;

static void fail(const char *why) {
    printf("harmed: %s\n", why);
    exit(1);
}

NOINLINE long mix(long sum, long i) { return sum + 3 * i; }

NOINLINE long visit(long sum, long i) {
    sum = mix(sum, i); // a call
    return sum + 1;
}

static int blocks_signals(void) {
    sigset_t mask;
    sigemptyset(&mask);
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    return sigismember(&mask, SIGUSR2) || sigismember(&mask, counted);
}

static void *work(void *index) {
    long sum = 0;
    errno = 77;
    for (long i = 1;; i++) {
        sum = visit(sum, i);
        if (sum != 3 * (i * (i + 1) / 2) + i) fail("a sum is wrong");
        if (*(volatile int *)&errno != 77) fail("errno has changed");
        if (i == 1000000) sum = i = 0;
        rounds[(long)index]++;
        if (!fuse && blocks_signals()) fail("a signal is blocked");
        if (!fuse && usleep(1000) != 0) errno = 77;
    }
}

static void count_signal(int signal, siginfo_t *info, void *context) {
    if (info->si_value.sival_int != 5) fail("a signal has lost its value");
    received++;
}

static long all_rounds(void) { return rounds[0] + rounds[1] + rounds[2]; }

static int is_traced(void) {
    char line[256];
    int tracer = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "TracerPid: %d", &tracer);
    fclose(status);
    return tracer != 0;
}

// The debugger calls these. It is dead before they return, if they ever do.
static void kill_and_wait(void) {
    kill(debugger, weapon);
    while (kill(debugger, 0) == 0) usleep(100);
}

void locked_call(void) {
    pthread_mutex_lock(&lock);
    kill_and_wait();
    visit(1, 2);
    pthread_mutex_unlock(&lock);
}

void endless_call(void) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &one, NULL);
    kill_and_wait();
    for (;;) pause();
}

// The child outstays the time that a call is given.
void vforking_call(void) {
    if (vfork() == 0) {
        kill_and_wait();
        sleep(3);
        _exit(0);
    }
}

void late_vforking_call(void) {
    kill_and_wait();
    if (vfork() == 0) _exit(0);
}

void crashing_call(void) {
    kill_and_wait();
    *(volatile int *)8 = 0;
}

static void send_signal(void) {
    if (sent == received && pthread_sigqueue(workers[sent % WORKERS], counted, (union sigval){5}) == 0) sent++;
}

int main(int argc, char **argv) {
    size_t size = etext - __executable_start;
    char *code = memcpy(malloc(size), __executable_start, size);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    counted = argc > 1 && strcmp(argv[1], "interrupts") == 0 ? SIGINT : SIGRTMIN;
    sigaction(counted, &(struct sigaction){.sa_sigaction = count_signal, .sa_flags = SA_SIGINFO}, NULL);
    for (long i = 0; i < WORKERS; i++) pthread_create(&workers[i], NULL, work, (void *)i);
    setlinebuf(stdout);
    puts("ready");
    while (scanf("%d %d", &debugger, &weapon) == 2) {
        puts("armed");
        while (!fuse) usleep(100);
        // A negative fuse leaves the killing to someone else.
        for (long start = all_rounds(); all_rounds() < start + fuse; usleep(50))
            if (argc > 1) send_signal();
        if (fuse > 0) {
            if (argc == 1) sometimes_wild = (int *)0x10000000000;
            kill(debugger, weapon);
        }
        while (is_traced()) usleep(100);
        fuse = 0;
        for (int i = 0; i < WORKERS; i++)
            for (long end = rounds[i] + 3; rounds[i] < end;) usleep(100);
        while (received < sent) usleep(100);
        watched++;
        if (memcmp(code, __executable_start, size) != 0) fail("its code has changed");
        if (pthread_mutex_trylock(&lock) != 0) fail("a lock is held");
        pthread_mutex_unlock(&lock);
        sometimes_wild = &zero;
        printf("unharmed after %ld signals\n", received);
    }
}
