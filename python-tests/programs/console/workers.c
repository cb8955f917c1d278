#define _GNU_SOURCE
#include <pthread.h>
#include <unistd.h>

static pthread_barrier_t started;

static void *work(void *name) {
    pthread_setname_np(pthread_self(), name);
    pthread_barrier_wait(&started);
    for (;;)
        pause();
}

static void ready(void) {}

int main(void) {
    pthread_t thread;
    pthread_barrier_init(&started, NULL, 3);
    pthread_create(&thread, NULL, work, "first");
    pthread_create(&thread, NULL, work, "esc\033[2J");
    pthread_barrier_wait(&started);
    ready();
    return 0;
}
