// Thread-local variables of the executable and of libraries, which differ in two threads.
#include <dlfcn.h>
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__thread char small = 1;
static __thread _Alignas(64) long long aligned;
long *linked_address(void);
long *(*loaded_address)(void);

void ready(void) {}

static void *work(void *argument) {
    long id = (long)argument;
    static __thread int inner;
    small += id, aligned = 100 + id, inner = 400 + id;
    linked_address()[0] = 200 + id;
    if (loaded_address) loaded_address()[0] = 300 + id;
    errno = id;
    ready();
    printf("errno %d inner %d\n", errno, inner);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t other;
#ifdef LOADED
    loaded_address = dlsym(dlopen(LOADED, RTLD_NOW), "loaded_address");
#endif
    pthread_create(&other, NULL, work, (void *)1);
    pthread_join(other, NULL);
    work((void *)2);
    return strlen(argv[0]) < floor(argc / 2.0);
}
