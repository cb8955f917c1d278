/* Loads the library that its argument names twice, and calls it each time. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    for (int round = 1; round <= 2; round++) {
        void *library = dlopen(argv[1], RTLD_NOW);
        if (!library) return 1;
        printf("plugin gave %d\n", ((int (*)(int))dlsym(library, "plugin_entry"))(round));
        dlclose(library);
    }
    return 0;
}
