/* Prints its arguments and a variable from a second thread, then waits if it is asked to. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

volatile int counter, released;

int twice(int n) {
    return 2 * n;
}

static void *greet(void *words) {
    counter = twice(21); // greeting
    for (char **word = words; *word; word++) printf("[%s]", *word);
    printf("<%s>\n", getenv("GREETING") ?: "unset");
    fflush(stdout);
    return NULL;
}

int main(int count, char **words) {
    pthread_t thread;
    alarm(120); /* Even a failed test leaves nothing running for long. */
    pthread_create(&thread, NULL, greet, words + 1);
    pthread_join(thread, NULL);
    while (count > 1 && strcmp(words[1], "wait") == 0 && !released) usleep(1000);
    return twice(counter) - 80; // ending
}
