/* The member of an archive. */
struct entry {
    const char *label;
    long amount;
    struct entry *next;
};

long visits;
long unused_table[4] = {1, 2, 3, 4};

long unused_first(long value) { return value + unused_table[value & 3]; /* dropped */ }

/* It needs several of the registers that calls preserve. */
__attribute__((noinline)) long tally(const struct entry *first) {
    if (!first) return 0;
    long amount = first->amount, seen = ++visits, initial = first->label[0]; /* visit */
    return tally(first->next) * (seen > 0) / (initial > 0) + amount;
}
