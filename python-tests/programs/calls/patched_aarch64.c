// Runs every kind of instruction that a patch must treat specially, in several threads and under signals.
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <ucontext.h>
#include <unistd.h>

#define SITE(name) ".global at_" #name "\n.pushsection sites, \"aw\"\n.quad at_" #name "\n.popsection\nat_" #name ": "

extern unsigned *__start_sites[], *__stop_sites[];
extern char __executable_start;
long seven = 7, counter, never;
static volatile int finished, strays, wrong;
static sem_t handled;

__attribute__((noinline)) long mix(long i) {
    long sum = i;
    asm volatile(
        SITE(adrp) "adrp x9, seven\n ldr x9, [x9, :lo12:seven]\n add %0, %0, x9\n"
        SITE(adr) "adr x9, 9f\n ldr w9, [x9]\n add %0, %0, x9\n"
        SITE(literal) "ldrsw x9, 8f\n add %0, %0, x9\n"
        "tst %1, #1\n"
        SITE(flags) "nop\n"
        SITE(condition) "b.eq 1f\n add %0, %0, #100\n 1: and x9, %1, #2\n"
        SITE(cbz) "cbz x9, 1f\n add %0, %0, #200\n 1:"
        SITE(tbnz) "tbnz %1, #2, 1f\n add %0, %0, #400\n 1:"
        SITE(call) "bl 7f\n adr x9, 7f\n"
        SITE(blr) "blr x9\n adr x9, 1f\n"
        SITE(br) "br x9\n 1:"
        SITE(bti) "bti j\n add %0, %0, #1\n"
        "adrp x10, counter\n add x10, x10, :lo12:counter\n 1: ldxr x9, [x10]\n"
        ".global at_atomic\n at_atomic: add x9, x9, #1\n stxr w11, x9, [x10]\n cbnz w11, 1b\n"
        SITE(jump) "b 1f\n"
        "7: bti c\n add %0, %0, #1000\n"
        SITE(ret) "ret\n"
        "8: .word -5\n 9: .word 30\n 1:"
        : "+&r"(sum) : "r"(i) : "x9", "x10", "x11", "x30", "cc", "memory");
    return sum;
}

static void check(long i) {
    wrong += mix(i) != i + 7 + 30 - 5 + (i & 1) * 100 + (i & 2) * 100 + (~i & 4) * 100 + 2001;
}

static void *work(void *unused) {
    for (long i = 0; !finished; i++) check(i & 0xff);
    return unused;
}

static void on_signal(int number, siginfo_t *info, void *context) {
    strays += (char *)((ucontext_t *)context)->uc_mcontext.pc < &__executable_start;
    sem_post(&handled);
}

int main(int argc, char **argv) {
    for (long i = 0; i < 20000; i++) check(i);
    int patched = 0;
    for (unsigned **site = __start_sites; site < __stop_sites; site++) {
        unsigned *code = *site + ((**site & ~0xc0) == 0xd503241f);
        patched += *code >> 26 == 5 && (char *)(code + ((int)(*code << 6) >> 6)) < &__executable_start;
    }
    printf("patched=%d of %d\n", patched, (int)(__stop_sites - __start_sites));

    pthread_t threads[2];
    sem_init(&handled, 0, 0);
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO}, 0);
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], 0, work, 0);
    for (int i = 0; i < 8; i++) {
        usleep(1000);
        pthread_kill(threads[i & 1], SIGALRM);
        while (sem_wait(&handled)) {}
    }
    finished = 1;
    for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);
    printf("wrong=%d strays=%d\n", wrong, strays);
}
