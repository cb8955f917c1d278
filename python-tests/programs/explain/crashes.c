/* Crashes in the way that its argument names. */
#include <assert.h>
#include <limits.h>
#include <pthread.h>
#include <setjmp.h>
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

APART long guarded(struct node *left, struct node *right) {
    return (left ? left->id : 0) + sizeof(left->id) + right->id;
}

APART void copy(long *to, long *from) {
    *to = *from;
}

APART void append(char *end) {
    *end++ = 1;
    sink = (long)end;
}

APART char *lookup(void) {
    return (char *)sink;
}

// The null that is in sight is harmless.
APART long parse(char **rest) {
    return strtol(lookup(), rest, 10) + (long)rest;
}

APART long beyond(long index) {
    return limits[index];
}

APART long scale(long total, double ratio, long parts) {
    return total / ratio + total / (parts - 1);
}

APART void smash(void) {
    ((volatile long *)__builtin_frame_address(0))[1] = 0x4141414141414141;
}

pthread_mutex_t gates[2];
sigjmp_buf rescue;

void on_signal(int number) {
    if (number == SIGABRT) siglongjmp(rescue, 1);
    if (sink) abort();
    signal(number, SIG_DFL);
    raise(number);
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
    if (IS("guarded")) sink = guarded(none, none);
    if (IS("copy")) copy((long *)none, (long *)none);
    if (IS("append")) append((char *)none);
    if (IS("parse")) sink = parse((char **)none);
    if (IS("beyond")) sink = beyond((1L << 50) + zero);
    if (IS("scale")) sink = scale(zero + 7, zero + 0.5, zero + 1);
    if (IS("smash")) smash();
    if (IS("reraised") || (sink = IS("handled"))) signal(SIGSEGV, on_signal), sink = chain(start);
    if (IS("rescued")) {
        signal(SIGABRT, on_signal);
        if (!sigsetjmp(rescue, 1)) check(zero - 1);
        abort();
    }
    while (IS("stuck")) pthread_mutex_lock(&gates[1]);
    if (IS("overrun")) overrun(malloc(8));
}
