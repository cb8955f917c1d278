/* Queues real-time signals to itself and prints them in the order of their arrival, or waits for input. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

int lines;

static void note(int number, siginfo_t *info, void *context) {
    dprintf(1, "got %d:%d\n", number, info->si_value.sival_int);
}

int answer(void) { return 42; }

void took_line(void) {
    lines++;
}

int main(int argc, char **argv) {
    if (argc > 1) {
        char line[80];
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        dprintf(1, "waiting\n");
        while (fgets(line, sizeof line, stdin)) took_line();
        printf("lines=%d\n", lines);
        return 0;
    }
    struct sigaction action = {.sa_sigaction = note, .sa_flags = SA_SIGINFO};
    sigset_t none;
    sigfillset(&action.sa_mask);
    sigaction(40, &action, 0);
    sigaction(SIGUSR2, &action, 0);
    sigprocmask(SIG_SETMASK, &action.sa_mask, &none);
    for (int i = 1; i <= 3; i++) sigqueue(getpid(), 40, (union sigval){i});
    sigprocmask(SIG_SETMASK, &none, 0);
    dprintf(1, "time %s\n", time(0) > 0 ? "passes" : "stands"); // after signals
    return 0;
}
