#include <stdio.h>

struct entry {
    const char *payee;
    long cents;
};

static inline __attribute__((always_inline)) long rounded(long cents) {
    return cents / 100 * 100;
}

__attribute__((noinline)) long post(const struct entry *entry, int copies) {
    long total = rounded(entry->cents) * copies;
    printf("posted %ld\n", total); // only in the source
    return total;
}

int main(int argc, char **argv) {
    struct entry rent = {argv[0], 123456};
    return post(&rent, argc + 2) == 0;
}
