/* Crashes in a second thread, with something known in each kind of memory. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

const char *banner = "read-only text";
int *heap, *shared, *secret;
char *vast;
__thread int mine;

static void *map(size_t size, int flags) {
    return mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static void *crash(void *unused) {
    mine = 73;
    __asm__ volatile("movq %0, %%xmm7" : : "r"(0x1234L) : "xmm7");
    *(volatile int *)8 = 1;
    return unused;
}

int main(int count, char **words) {
    pthread_t thread;
    *(heap = malloc(sizeof *heap)) = 9090;
    *(shared = map(4096, MAP_SHARED)) = 55;
    *(secret = map(4096, MAP_PRIVATE)) = 31337;
    madvise(secret, 4096, MADV_DONTDUMP);
    if (count > 1 && strcmp(words[1], "reserve") == 0) (vast = map(8L << 30, MAP_PRIVATE))[1L << 32] = 7;
    pthread_create(&thread, NULL, crash, NULL);
    return pthread_join(thread, NULL);
}
