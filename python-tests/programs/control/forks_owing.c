/* Forks while another thread is stopped with a signal. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

volatile int handled, released;

static void note(int signal) { handled = signal; }

static void *raise_one(void *unused) {
    raise(SIGUSR1);
    return unused;
}

int main(void) {
    pthread_t thread;
    signal(SIGUSR1, note);
    pthread_create(&thread, NULL, raise_one, NULL);
    while (!released) {
    }
    if (!FORK()) _exit(0);
    pthread_join(thread, NULL);
    printf("handled=%d\n", handled);
}
