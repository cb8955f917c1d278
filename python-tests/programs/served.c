/* A program to debug through a server. Its first argument names what it does. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

volatile long total, released, turns;
__thread int own = 1;
static pthread_barrier_t gathered;
char haystack[] = "a needle}#$* in it";

double scale(int factor, double value) { return factor * value; }
void checkpoint(void) {}
void in_child(void) {}

static void *work(void *number) {
    own = 100 + (long)number;
    prctl(PR_SET_NAME, number ? "w<&;\"1" : "w0");
    pthread_barrier_wait(&gathered);
    checkpoint();
    if (number) total = 42;
    return NULL;
}

static void *spin(void *unused) {
    while (!released) turns++;
    return unused;
}

/* Makes a thread with a system call instruction that a breakpoint can be put on. */
void clone_and_exit(char *stack);
__asm__(".globl clone_and_exit, clone_call, exit_call\n"
        "clone_and_exit: mov %rdi, %rsi\n mov $0x10f00, %edi\n mov $56, %eax\n"
        "clone_call: syscall\n test %eax, %eax\n jz 1f\n ret\n"
        "1: lock incq turns(%rip)\n xor %edi, %edi\n mov $60, %eax\n"
        "exit_call: syscall\n hlt\n");

static void count_signal(int signal) { total += signal; }

int main(int count, char **words) {
    const char *task = count > 1 ? words[1] : "";
    pthread_t threads[2];
    alarm(120); /* Even a failed test leaves nothing running for long. */
    if (!strcmp(task, "threads")) {
        pthread_barrier_init(&gathered, NULL, 2);
        for (long i = 0; i < 2; i++) pthread_create(&threads[i], NULL, work, (void *)i);
        for (long i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    } else if (!strcmp(task, "spin")) {
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        pthread_create(&threads[0], NULL, spin, NULL);
        while (!turns) sched_yield();
        checkpoint();
        printf("spinning\n");
        fflush(stdout);
        pthread_join(threads[0], NULL);
        checkpoint();
    } else if (!strcmp(task, "fork") || !strcmp(task, "vfork")) {
        int status;
        if ((task[0] == 'f' ? fork() : vfork()) == 0) {
            in_child();
            _exit(5);
        }
        wait(&status);
        total = status >> 8;
        checkpoint();
    } else if (!strcmp(task, "exec")) {
        execl(words[0], words[0], "print", "again", NULL);
    } else if (!strcmp(task, "signals")) {
        signal(SIGUSR1, count_signal);
        signal(36, count_signal);
        raise(SIGUSR1);
        raise(36);
        return total;
    } else if (!strcmp(task, "clone")) {
        static char stacks[3][4096];
        for (int i = 0; i < 3; i++) clone_and_exit(stacks[i] + 4096);
        while (turns < 3) sched_yield();
        checkpoint();
    } else if (!strcmp(task, "plugin")) {
        int (*touch)(void) = dlsym(dlopen(words[2], RTLD_NOW), "touch");
        checkpoint();
        touch();
        checkpoint();
    } else if (!strcmp(task, "loop")) {
        for (int i = -300; i < 300; i++) total += scale(i, 1);
    } else if (!strcmp(task, "echo")) {
        char line[64];
        printf("<%s>", fgets(line, sizeof line, stdin));
    } else {
        for (int i = 2; i < count; i++) printf("[%s]", words[i]);
        printf(" in %s with %s\n", get_current_dir_name(), getenv("GREETING"));
        checkpoint();
    }
    return 7;
}
