/* Forks, vforks or execs, as its argument says. Every process calls `report`. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void report(const char *who) {
    dprintf(1, "I am %s\n", who);
}

int main(int argc, char **argv) {
    if (strcmp(argv[1], "exec") == 0) {
        execl(argv[0], argv[0], "replaced", (char *)0);
    } else if (strcmp(argv[1], "replaced") == 0) {
        report("replaced");
        return 3;
    }
    pid_t child = strcmp(argv[1], "vfork") == 0 ? vfork() : fork(); // fork
    if (child == 0) { // after fork
        if (strcmp(argv[1], "vfork") == 0) execl(argv[0], argv[0], "replaced", (char *)0);
        report("child");
        _exit(3);
    }
    int status;
    waitpid(child, &status, 0);
    report("parent");
    FILE *outcome = argc > 2 ? fopen(argv[2], "w") : stdout;
    fprintf(outcome, "child status %#x\n", status);
    return 0;
}
