/* The program that the suite debugs. Its first argument names a scenario. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __APPLE__
#include "darwin.h"
#else
#include <sys/epoll.h>
#include <sys/prctl.h>
#define name_thread(name) prctl(PR_SET_NAME, name)
#endif

volatile long counter __attribute__((aligned(8))), released __attribute__((aligned(8)));
volatile char bytes[40] __attribute__((aligned(8)));
atomic_long handled, raised;
static pthread_barrier_t barrier;
static char **arguments;
static pthread_t main_thread;

void marker(void) {}
void finished(void) {}

#include "known_code.h"

static pthread_t spawn(void *(*body)(void *)) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 65536);
    if (pthread_create(&thread, &attributes, body, NULL) != 0) abort();
    return thread;
}

static void run_threads(int count, void *(*body)(void *)) {
    pthread_t threads[count];
    pthread_barrier_init(&barrier, NULL, count);
    for (int i = 0; i < count; i++) threads[i] = spawn(body);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

static void *nothing(void *unused) { return unused; }

static void *hit_often(void *unused) {
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < 25; i++) marker();
    return unused;
}

IN_REGISTERS void visit(long round) {}

static void *visit_under_signals(void *unused) {
    for (long round = 0; round < 50; round++) {
        visit(round);
        pthread_kill(main_thread, 40);
    }
    return unused;
}

static void *gather(void *unused) {
    if (pthread_barrier_wait(&barrier)) marker();
    pthread_barrier_wait(&barrier);
    return unused;
}

static void *write_counter(void *unused) {
    name_thread("writer");
    counter = 7;
    return unused;
}

static void *churn(void *unused) {
    while (!released) pthread_join(spawn(nothing), NULL);
    return unused;
}

static void *spin(void *unused) {
    while (!released) counter++;
    return unused;
}

static void *outlive_main(void *unused) {
    pthread_join(main_thread, NULL);
    puts("ready");
    fflush(stdout);
    marker();
    spin(unused);
    exit(5);
}

static void *execute(void *unused) {
    execl(arguments[0], arguments[0], "plain", NULL);
    return unused;
}

void handler(int signal, siginfo_t *info, void *context) {
    /* Queued signals carry their place in the sequence. */
    if (info->si_code == SI_QUEUE && info->si_value.sival_int != handled) _exit(99);
    handled++;
}

static void handle(int signal) {
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(signal, &action, NULL);
}

static int child_status(pid_t child) {
    int status;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 100 + WTERMSIG(status);
}

static void *hit_and_leave(void *unused) {
    marker();
    return unused;
}

/* Does everything that a debugger must keep track of, and exits with 98 if any of it goes wrong. */
static void *agitate(void *unused) {
    while (!released) {
        pthread_t thread = spawn(hit_and_leave);
        pid_t child = counter++ % 2 ? fork() : vfork();
        if (child == 0) {
            marker();
            _exit(11);
        }
        raise(SIGUSR1);
        raised++;
        if (child_status(child) != 11) _exit(98);
        pthread_join(thread, NULL);
    }
    return unused;
}

static int is(const char *scenario) { return strcmp(arguments[1], scenario) == 0; }

int main(int count, char **words) {
    arguments = words;
    main_thread = pthread_self();
    alarm(120); /* Even a failed test leaves nothing running for long. */
    if (is("plain")) {
        marker();
        slide();
        bytes[12] = 1;
        counter = bytes[3];
        return 3 + released;
    } else if (is("floats")) {
        return load_floats() == 2.5;
#if defined __aarch64__ || defined __arm__
    } else if (is("wide")) {
        marker();
        store_widely(bytes + 8);
        bytes[9] = 12;
        return bytes[9];
    } else if (is("exclusive")) {
        increment(&counter);
        return counter;
    } else if (is("borrowed")) {
        return keep_across_syscall(77);
#endif
    } else if (is("own-trap")) {
        own_trap();
    } else if (is("report")) {
        char directory[4096], line[64] = "";
        sigset_t blocked;
        sigprocmask(SIG_BLOCK, NULL, &blocked);
        fgets(line, sizeof line, stdin);
        printf("%s|%s|%s|%s|", words[2], getenv("GREETING"), getcwd(directory, sizeof directory), line);
        printf("%d%d%d", getpgrp() == getpid(), sigisemptyset(&blocked), signal(SIGPIPE, SIG_DFL) == SIG_DFL);
    } else if (is("hits")) {
        run_threads(8, hit_often);
    } else if (is("visits")) {
        handle(40);
        pthread_t other = spawn(visit_under_signals);
        visit_under_signals(NULL);
        pthread_join(other, NULL);
        return handled;
    } else if (is("crowd")) {
        run_threads(1000, gather);
    } else if (is("writer")) {
        run_threads(1, write_counter);
    } else if (is("churn")) {
        puts("ready");
        fflush(stdout);
        run_threads(4, churn);
        marker();
        return 4;
    } else if (is("chaos")) {
        handle(SIGUSR1);
        puts("ready");
        fflush(stdout);
        run_threads(4, agitate);
        return handled == raised ? 4 : 97;
    } else if (is("spin")) {
        pthread_t spinner = spawn(spin);
        marker();
        pthread_join(spinner, NULL);
    } else if (is("main-exits")) {
        spawn(outlive_main);
        pthread_exit(NULL);
    } else if (is("exit-under-threads")) {
        for (int i = 0; i < 8; i++) spawn(churn);
        marker();
        return 6;
    } else if (is("thread-execs")) {
        spawn(spin);
        run_threads(1, execute);
#ifdef __linux__
    } else if (is("queue")) {
        handle(40);
        for (int i = 0; i < 50; i++) sigqueue(getpid(), 40, (union sigval){.sival_int = i});
        return handled;
#endif
    } else if (is("handles")) {
        handle(SIGUSR1);
        slide();
        return handled;
    } else if (is("stops")) {
        raise(SIGSTOP);
        return 8;
    } else if (is("blocks")) {
        int ends[2];
        char byte;
        pipe(ends);
        blocking_read(ends[0], &byte, 1);
#ifdef __linux__
    } else if (is("polls")) {
        struct epoll_event event;
        handle(SIGUSR1);
        int poller = epoll_create1(0);
        marker();
        return epoll_wait(poller, &event, 1, -1) + 10 * handled;
#endif
    } else if (is("syscall")) {
        return getppid() > 0 ? 9 : 0;
    } else if (is("fork") || is("vfork")) {
        pid_t child = is("fork") ? fork() : vfork();
        if (child == 0) {
            marker();
            _exit(11);
        }
        int status = child_status(child);
        finished();
        return status;
    }
    return 0;
}
