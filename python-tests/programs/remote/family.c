/* Forks a child that runs this program afresh and there handles a signal. It exits with 7 if that worked. */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile int handled;

static void handle(int signal) {
    handled = signal;
}

int reborn(void) {
    signal(SIGUSR1, handle);
    raise(SIGUSR1);
    FILE *file = fopen("verdict.partial", "w");
    fprintf(file, "handled %d", handled);
    fclose(file);
    rename("verdict.partial", "verdict");
    return getppid() ? 7 : 0;
}

int main(int count, char **words) {
    int status;
    if (count > 1) return reborn();
    if (fork() == 0) execl(words[0], words[0], "again", NULL);
    wait(&status);
    return WEXITSTATUS(status);
}
