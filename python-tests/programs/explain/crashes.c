/* Crashes in the way that its argument names. */
#include <assert.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#define APART __attribute__((noinline))
#define ID_OF(node) ((node)->id)

struct node {
    long id;
    struct node *next;
    int (*handler)(int);
    unsigned flag : 1;
};

const int limits[4] = {1, 2, 3, 4};
volatile long sink;

APART long chain(struct node *head) {
    return head->next->next->id;
}

APART void store(struct node *head) {
    head->next->next->flag = 1;
}

APART long either(struct node *left, struct node *right) {
    return left->id + right->id;
}

APART long spread(struct node *head) {
    return head
        ->next
        ->next
        ->id;
}

APART long macro(struct node *item) {
    return ID_OF(item);
}

APART long element(long *table, long index) {
    return table[index];
}

APART void overwrite(int *place) {
    *place = 5;
}

APART int dispatch(struct node *head) {
    return head->handler(1) + 1;
}

APART long measure(const char *name) {
    sink = strlen(name); // measuring
    return sink + (long)name;
}

APART int share(int total, int parts) {
    return total / parts;
}

APART long pong(long n);

APART long ping(long n) {
    return sink = pong(n + 1) + 1;
}

APART long pong(long n) {
    return sink = ping(n + 1) + 2;
}

APART void huge(void) {
    volatile char buffer[64 << 20];
    buffer[sink] = 1;
    sink = buffer[sink];
}

APART void check(int balance) {
    assert(balance >= 0); // asserting
}

APART void release(void *volatile block) {
    free(block);
    free(block); // freeing again
    sink = 0;
}

APART void overrun(char *volatile block) {
    block[8] = 1; // overrunning
}

struct node last = {2}, first = {1, &last};
struct node *volatile none, *volatile start = &first;
volatile int zero;

int main(int argc, char **argv) {
#define IS(name) (strcmp(argv[argc - 1], name) == 0)
    if (IS("wild")) last.next = (struct node *)0xdeadbeefdeadbeef;
    if (IS("chain") || IS("wild")) sink = chain(start);
    if (IS("store")) store(start);
    if (IS("either")) sink = either(start, none);
    if (IS("spread")) sink = spread(start);
    if (IS("macro")) sink = macro(none);
    if (IS("element")) sink = element(&start->id, (1L << 30) + zero);
    if (IS("constant")) overwrite((int *)&limits[1] + zero);
    if (IS("guard")) overwrite(mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (IS("call")) dispatch(start);
    if (IS("library")) measure((const char *)none);
    if (IS("divide")) sink = share(zero + 7, zero);
    if (IS("quotient")) sink = share(INT_MIN + zero, zero - 1);
    if (IS("recursion")) ping(zero);
    if (IS("huge")) huge();
    if (IS("assert")) check(zero - 1);
    if (IS("free")) release(malloc(8));
    if (IS("abort")) abort();
    if (IS("raise")) raise(SIGSEGV);
    if (IS("trap")) __builtin_trap();
    if (IS("overrun")) overrun(malloc(8));
}
