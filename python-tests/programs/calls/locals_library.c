// Built twice, under two names: once to be linked, and once to be loaded later.
__thread long NAME[2] = {5, 6};

long *ADDRESS(void) { return NAME; }
