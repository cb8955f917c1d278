__thread int lazy = 30;
int touch(void) { return ++lazy; }
