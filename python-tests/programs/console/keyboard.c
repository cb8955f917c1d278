/* Switches the terminal's echo off, then answers lines until "spin" makes it loop. */
#include <stdio.h>
#include <string.h>
#include <termios.h>

volatile int spinning = 1;

static void answer(const char *line) {
    struct termios modes;
    tcgetattr(0, &modes);
    printf("echo=%d heard %s", !!(modes.c_lflag & ECHO), line);
}

int main(int argc, char **argv) {
    struct termios modes;
    char line[100];
    if (argc == 1) {
        tcgetattr(0, &modes);
        modes.c_lflag &= ~ECHO;
        tcsetattr(0, TCSANOW, &modes);
        puts("listening");
        while (fgets(line, sizeof line, stdin) && strcmp(line, "spin\n") != 0)
            answer(line);
    }
    puts("spinning now");
    fflush(stdout);
    while (spinning) {}
    puts("done spinning");
    return 0;
}
