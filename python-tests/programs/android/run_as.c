/* Stands in for Android's `run-as PACKAGE COMMAND...`, and is set-user-id root as that is. A package is
   debuggable if it has a folder, whose owner is its user. */
#define _GNU_SOURCE
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

int main(int count, char **words) {
    struct stat folder;
    if (count < 3 || chdir("/data/data") || chdir(words[1]) || stat(".", &folder)) {
        fprintf(stderr, "run-as: package not debuggable: %s\n", words[1]);
        return 1;
    }
    uid_t user = folder.st_uid;
    if (!setresgid(user, user, user) && !setresuid(user, user, user)) execvp(words[2], words + 2);
    perror("run-as");
    return 1;
}
