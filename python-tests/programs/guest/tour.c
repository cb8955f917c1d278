/* A little of everything that a server must get right on each machine. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

__thread int mine = 5;
volatile int total, limit = 11;
volatile short halves[4] __attribute__((aligned(8)));

double scale(int count, double factor) {
    return count * factor;
}

int visit(int round) {
    return round + 1;
}

static void *work(void *crashes) {
    mine = 73;
    double product = scale(3, 1.5);
    if (crashes) *(volatile int *)8 = 1;
    halves[0] = 1;
    halves[3] = 7;
    total = 42;
    for (int round = 0; round < 30; round++) visit(round);
    printf("product %g, limit %d\n", product, limit);
    return NULL;
}

int main(int count, char **words) {
    pthread_t thread;
    pthread_attr_t small; /* The usual stack would be most of a core file. */
    if (count > 2 && strcmp(words[1], "exec") == 0) execv(words[2], words + 2);
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    pthread_create(&thread, &small, work, words[1]);
    pthread_join(thread, NULL);
    return 7;
}
