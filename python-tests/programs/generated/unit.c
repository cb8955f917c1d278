/* What host.c runs. -DNAME and -DFACTOR make different functions of it. */
int NAME(int (*callback)(int), int n) {
    int scaled = FACTOR * n;
    int result = callback(scaled); // calling back
    return result + scaled;
}
