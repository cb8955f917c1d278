/* What the subject needs and macOS lacks. */
#include <crt_externs.h>
#include <mach-o/dyld.h>
#include <spawn.h>

#define sigisemptyset(set) (*(set) == 0)
#define name_thread(name) pthread_setname_np(name)

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t passed;
    int count, waiting, round;
} pthread_barrier_t;

static void pthread_barrier_init(pthread_barrier_t *barrier, void *unused, int count) {
    *barrier = (pthread_barrier_t){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, count};
}

/* True in the last thread to arrive. */
static int pthread_barrier_wait(pthread_barrier_t *barrier) {
    pthread_mutex_lock(&barrier->lock);
    int round = barrier->round, is_last = ++barrier->waiting == barrier->count;
    if (is_last) {
        barrier->waiting = 0;
        barrier->round++;
        pthread_cond_broadcast(&barrier->passed);
    }
    while (barrier->round == round) pthread_cond_wait(&barrier->passed, &barrier->lock);
    pthread_mutex_unlock(&barrier->lock);
    return is_last;
}

/* arm64 has no programs at fixed addresses, so one that was moved starts again without randomisation. */
__attribute__((constructor)) static void stay_where_linked(void) {
    enum { DISABLE_ASLR = 0x100 };
    if (_dyld_get_image_vmaddr_slide(0) == 0) return;
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETEXEC | DISABLE_ASLR);
    char **words = *_NSGetArgv();
    posix_spawn(NULL, words[0], NULL, &attributes, words, *_NSGetEnviron());
    abort();
}
