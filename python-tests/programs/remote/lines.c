/* A loop of plain lines to step through. */
long total;

int main(void) {
    for (long i = 0; i < 100; i++) {
        total += i;
    }
    return 0;
}
