/* Threads that come and go, signal each other or wait for each other, as its argument says. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

atomic_int calls, alarms;
static int channel[2];
static pthread_barrier_t barrier;

void touch(long id) {
    calls++; // touch
}

void ready(void) {}

static void *brief(void *id) {
    touch((long)id);
    return 0;
}

static void *named(void *id) {
    char name[16];
    snprintf(name, sizeof name, "worker-%ld", (long)id);
    pthread_setname_np(pthread_self(), name);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    touch((long)id);
    return 0;
}

/* Makes the system call itself, so that a test can put a breakpoint on the very instruction. */
static void *reader(void *unused) {
    char byte;
    long result = 0;
    __asm__ volatile(".globl blocking_read\nblocking_read: syscall"
                     : "+a"(result) : "D"((long)channel[0]), "S"(&byte), "d"(1L) : "rcx", "r11", "memory");
    printf("read %ld\n", result);
    return unused;
}

static void on_alarm(int number) { alarms++; }

int main(int argc, char **argv) {
    static pthread_t threads[1000];
    int count = 0;
    if (strcmp(argv[1], "churn") == 0) {
        for (int round = 0; round < 50; round++) {
            for (long i = 0; i < 8; i++) pthread_create(&threads[i], 0, brief, (void *)i);
            for (long i = 0; i < 8; i++) pthread_join(threads[i], 0);
        }
    } else if (strcmp(argv[1], "block") == 0) {
        if (pipe(channel)) return 1;
        pthread_create(&threads[count++], 0, reader, 0);
        while (!calls) sched_yield(); /* The debugger sets it, once the reader is at its breakpoint. */
        if (write(channel[1], "x", 1) != 1) return 1;
    } else if (strcmp(argv[1], "timer") == 0) {
        signal(SIGALRM, on_alarm);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, 0);
        for (long i = 0; i < 500; i++) { // timer head
            touch(i); // timer body
        }
    } else {
        sscanf(argv[1], "%d", &count);
        pthread_attr_t small;
        pthread_attr_init(&small);
        pthread_attr_setstacksize(&small, 64 << 10);
        pthread_barrier_init(&barrier, 0, count + 1);
        for (long i = 0; i < count; i++) pthread_create(&threads[i], &small, named, (void *)i);
        pthread_barrier_wait(&barrier);
        ready();
        pthread_barrier_wait(&barrier);
    }
    for (int i = 0; i < count; i++) pthread_join(threads[i], 0);
    printf("calls=%d\n", calls);
    return 0;
}
