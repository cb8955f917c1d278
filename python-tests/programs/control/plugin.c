/* A library for host.c, with an ifunc. */
static int triple(int n) {
    return 3 * n;
}

static int (*choose(void))(int) { return triple; }

int scale(int n) __attribute__((ifunc("choose")));

int plugin_entry(int round) {
    return scale(round); // plugin body
}
