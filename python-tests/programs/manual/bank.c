// The deadlock of docs/explain.md. The main thread stops the program once both others wait.
#include <pthread.h>
#include <signal.h>

pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER, journal = PTHREAD_MUTEX_INITIALIZER;
pthread_barrier_t both_hold;

void *post(void *unused) {
    pthread_mutex_lock(&ledger);
    pthread_barrier_wait(&both_hold);
    pthread_mutex_lock(&journal);
    return unused;
}

void *audit(void *unused) {
    pthread_mutex_lock(&journal);
    pthread_barrier_wait(&both_hold);
    pthread_mutex_lock(&ledger);
    return unused;
}

// A mutex's word is 2 once a thread has found it taken.
static int is_wanted(volatile pthread_mutex_t *mutex) { return mutex->__data.__lock == 2; }

int main(void) {
    pthread_t thread;
    pthread_barrier_init(&both_hold, 0, 2);
    pthread_create(&thread, 0, post, 0);
    pthread_create(&thread, 0, audit, 0);
    while (!is_wanted(&ledger) || !is_wanted(&journal))
        sched_yield();
    raise(SIGINT);
}
