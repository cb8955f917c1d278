// Runs with no system under it, on machines whose watchpoints fire before the access.
#define KEEP __attribute__((noinline))

int watched, counter;
volatile int sink;

KEEP void work(void) {
    watched = 1;
    sink = 10; // after the first write
    watched = 2; // second write
    sink = 20;
    sink = watched;
    __atomic_fetch_add(&counter, 5, __ATOMIC_RELAXED);
    for (;;)
        sink = 30;
}

#if defined __thumb__
__attribute__((section(".start"), used)) static const void *const vectors[] = {(void *)0x20010000, work};
#elif defined __riscv
__attribute__((section(".start"), naked)) void _start(void) { __asm("li sp, 0x80100000; call work"); }
#endif
