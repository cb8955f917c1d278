/* Runs through an archive, a library and the system, and then crashes. */
struct entry {
    const char *label;
    long amount;
    struct entry *next;
};

long tally(const struct entry *first);
long scale(long amount);
long apply(long (*function)(long), long argument);
void *dlopen(const char *path, int mode);

static struct entry last = {"rent", -700, 0};
struct entry first = {"salary", 2500, &last};
long (*chosen)(const struct entry *) = tally;
long (*foreign)(long) = scale;
long visits; /* A common variable, which tally.c has too. */
_Thread_local int depth = 40, errors;
static volatile int *nowhere;

long never_called(long unused) { return unused * 77; /* dropped */ }

__attribute__((noinline)) static long crash(long code) {
    return *nowhere + code; /* fault */
}

/* Its frame is too large for the word of a compact unwind entry. */
__attribute__((noinline)) static long audit(long balance) {
    volatile long pages[300];
    pages[balance % 300] = balance;
    return crash(pages[balance % 300]) + balance; /* audit */
}

__attribute__((noinline)) long settle(long rounds) {
    static long settled = 5;
    long total = 0, kept = rounds * 1111;
    for (long round = 0; round < rounds; round++) total += chosen(&first) + kept;
    settled += total;
    return total + kept; /* settled */
}

int main(int count, char **words) {
    long marker = count * 4242L;
    depth += 2;
    errors++;
    long balance = settle(count + 1); /* settle */
    dlopen("plugin", 0);
    balance += foreign(marker); /* plugin */
    balance = apply(audit, balance); /* apply */
    return balance + marker;
}
