/* One thread waits with a timeout, which any pause would cut short, while others cause unseen stops. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

int finished, interruptions, never;
static _Atomic int bystander_id;
static _Atomic long total;

static void *stand_by(void *unused) {
    struct epoll_event event = {.events = EPOLLIN};
    int poller = epoll_create1(0);
    epoll_ctl(poller, EPOLL_CTL_ADD, finished, &event);
    /* Under any debugger, Linux lets even an ignored SIGCHLD wake a thread. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    bystander_id = gettid();
    while (epoll_wait(poller, &event, 1, 600000) < 0) interruptions++;
    return unused;
}

static void await_bystander(void) {
    for (char state = 0, path[64]; state != 'S'; sched_yield()) {
        if (!bystander_id) continue;
        sprintf(path, "/proc/self/task/%d/stat", bystander_id);
        FILE *stat = fopen(path, "r");
        if (fscanf(stat, "%*d %*s %c", &state) != 1) abort();
        fclose(stat);
    }
}

__attribute__((noinline)) static int twice(int n) { return 2 * n; }
static int (*volatile indirect)(int) = twice;

/* Has branches, a table, calls of both kinds, a global and a repeated instruction. */
__attribute__((noinline)) int work(int n) {
    char bytes[4], *to = bytes;
    long count = sizeof bytes;
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(count) : "a"(n) : "memory");
    switch (n % 6) {
    case 0: n += twice(n); break;
    case 1: n += indirect(n); break;
    case 2: n += bytes[3]; break;
    case 3: n -= never; break;
    case 4: n *= 7; break;
    case 5: n ^= 9; break;
    }
    total += n;
    return n;
}

static void *worker(void *forever) {
    do
        for (int n = 0; n < 12; n++) work(n);
    while (forever);
    return NULL;
}

static sigjmp_buf recovery;
extern char division[];

static void on_fault(int signal, siginfo_t *info, void *context) {
    void *pc = (void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    printf("fault in place: %d\n", signal == SIGFPE && info->si_addr == division && pc == division);
    siglongjmp(recovery, 1);
}

static void on_signal(int signal) { (void)signal; }

int main(int argc, char **argv) {
    pthread_t bystander, workers[3];
    void *forever = strcmp(argv[argc - 1], "forever") == 0 ? &never : NULL;
    finished = eventfd(0, 0);
    pthread_create(&bystander, NULL, stand_by, NULL);
    await_bystander();

    dlclose(dlopen("libm.so.6", RTLD_NOW));
    if (fork() == 0) _exit(0);
    wait(NULL);
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    sigaction(SIGFPE, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
    if (!sigsetjmp(recovery, 1)) __asm__ volatile(".globl division\ndivision: idivl %0" ::"c"(never) : "eax", "edx");
    for (int i = 0; i < 3; i++) pthread_create(&workers[i], NULL, worker, forever);
    while (forever && total < 100) sched_yield();
    if (forever) exit(7);
    for (int i = 0; i < 3; i++) pthread_join(workers[i], NULL);

    eventfd_write(finished, 1);
    pthread_join(bystander, NULL);
    printf("total %ld, interruptions %d\n", (long)total, interruptions);
}
