// State that a call must leave alone, and calls that go wrong.
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int ends[2];
static jmp_buf escape;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t locked;
static volatile int wanted, caught;
int *nowhere = (int *)8;

void ready(void) {}
int twice(int n) { return 2 * n; }
int crashes(void) { return *nowhere; }
int jumps(void) { longjmp(escape, 1); }
int recurses(int n) { return recurses(n + 1) + 1; }
int feeds(void) { return write(ends[1], "x", 1); }
int spins(void) {
    puts("spinning");
    for (;;) {}
}
int locks(void) {
    wanted = 1;
    pthread_mutex_lock(&lock);
    return pthread_mutex_unlock(&lock) + 7;
}
double sum(int count, ...) {
    va_list list;
    double total = 0;
    for (va_start(list, count); count > 0; count--) total += va_arg(list, double);
    return total;
}
float old_style(x) float x; { return x * 2; }

#if __x86_64__
// Uses the stack, the vector and x87 registers and errno, and copies forwards.
long tramples(void) {
    char from[512], to[512], *source = from, *target = to;
    long count = sizeof from;
    memset(from, 1, sizeof from);
    asm volatile("rep movsb" : "+S"(source), "+D"(target), "+c"(count)::"memory");
    asm volatile("pxor %%xmm0, %%xmm0; pxor %%xmm15, %%xmm15" ::: "xmm0", "xmm15");
    if (__builtin_cpu_supports("avx")) asm volatile("vzeroall");
    close(-1);
    return to[511] + (long)powl(to[0] + 1, 2);
}

// Stops at `delicate` with the red zone, the direction flag and the whole x87 stack in use.
static int survives(void) {
    static char vector[32] = "thirty-one bytes and then a NUL", copy[32];
    long zone, scratch, flags;
    double top;
    if (__builtin_cpu_supports("avx")) asm volatile("vmovdqu %0, %%ymm15" ::"m"(vector));
    asm volatile("movq $41, -128(%%rsp); mov $42, %%r11; .rept 8; fld1; .endr; std\n"
                 "delicate: nop\n"
                 "mov -128(%%rsp), %0; pushf; pop %1; cld; mov %%r11, %2; .rept 7; faddp; .endr; fstpl %3"
                 : "=&r"(zone), "=&r"(flags), "=&r"(scratch), "=m"(top)::"r11");
    if (__builtin_cpu_supports("avx")) asm volatile("vmovdqu %%ymm15, %0" : "=m"(copy));
    else strcpy(copy, vector);
    return zone == 41 && (flags & 0x400) && scratch == 42 && top == 8 && !memcmp(vector, copy, 32);
}
#else
long tramples(void) { return close(-1) + (long)pow(3, 2); }
static int survives(void) { return 0; }
#endif

static void *holder(void *unused) {
    pthread_mutex_lock(&lock);
    pthread_barrier_wait(&locked);
    while (!wanted) usleep(1000);
    pthread_mutex_unlock(&lock);
    return unused;
}

// Stops the program once the main thread is asleep in `read`.
static void *watcher(void *unused) {
    char path[64], call[8] = "-1";
    sprintf(path, "/proc/self/task/%d/syscall", getpid());
    while (call[0] == 'r' || atoi(call) != SYS_read) {
        FILE *file = fopen(path, "r");
        fgets(call, sizeof call, file);
        fclose(file);
    }
    ready();
    return unused;
}

static void handler(int signal, siginfo_t *info, void *context) { caught = info->si_value.sival_int; }

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    pthread_t other;
    setvbuf(stdout, NULL, _IONBF, 0);
    if (!strcmp(mode, "registers")) {
        errno = EDOM;
        int intact = survives();
        printf("intact=%d errno=%d\n", intact, errno == EDOM);
    } else if (!strcmp(mode, "read")) {
        char byte;
        pipe(ends);
        pthread_create(&other, NULL, watcher, NULL);
        printf("read=%zd\n", read(ends[0], &byte, 1));
    } else if (!strcmp(mode, "lock")) {
        pthread_barrier_init(&locked, NULL, 2);
        pthread_create(&other, NULL, holder, NULL);
        pthread_barrier_wait(&locked);
        ready();
        wanted = 1;
        pthread_join(other, NULL);
    } else if (!strcmp(mode, "signal")) {
        sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO}, NULL);
        sigqueue(getpid(), SIGUSR1, (union sigval){99});
        printf("caught=%d\n", caught);
    } else if (setjmp(escape)) {
        puts("the program jumped");
    } else {
        ready();
    }
    printf("done %d\n", twice(argc));
}
