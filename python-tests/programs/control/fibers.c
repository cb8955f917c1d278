/* The same code is run by two fibers in turn, and by a fast timer's handler. */
#include <signal.h>
#include <sys/time.h>
#include <ucontext.h>

ucontext_t contexts[3];
char stacks[2][1 << 16];
volatile int sink, alarms;

void yield(int me) {
    swapcontext(&contexts[me], &contexts[!me]);
}

void fiber(int me) {
    for (;;) {
        yield(me); // yields
        sink = me; // is back
    }
}

void note(int is_handler) {
    sink = is_handler;
}

void on_alarm(int number) {
    alarms++;
    note(number);
}

int main(int argc, char **argv) {
    if (argc > 1) {
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, 0);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, 0);
        for (;;) {
            note(0); // notes
        }
    }
    for (int me = 0; me < 2; me++) {
        getcontext(&contexts[me]);
        contexts[me].uc_stack = (stack_t){.ss_sp = stacks[me], .ss_size = sizeof stacks[me]};
        makecontext(&contexts[me], (void (*)(void))fiber, 1, me);
    }
    swapcontext(&contexts[2], &contexts[0]);
}
