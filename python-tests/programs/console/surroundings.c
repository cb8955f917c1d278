/* Reports what it was started with. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    char line[4096] = "";
    for (int i = 1; i < argc; i++)
        printf("arg[%s]\n", argv[i]);
    printf("colour=%s\n", getenv("COLOUR") ? getenv("COLOUR") : "unset");
    printf("cwd=%s\n", getcwd(line, sizeof line));
    if (fgets(line, sizeof line, stdin))
        printf("read=%s", line);
    fprintf(stderr, "complaint\n");
    return 0;
}
