// Stops in the way that its argument names.
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>

#define KEEP __attribute__((noinline))
typedef void Action(void);
volatile int sink;
Action *volatile action;
char data[16];

KEEP void call_it(void) {
    action(); // calls
    sink++;
}

KEEP void give_up(int code) {
    sink = code;
    abort(); // aborts
}

KEEP void stop_here(void) { sink++; }

KEEP void on_fault(int signal) {
    stop_here(); // handles
    _Exit(signal);
}

KEEP void on_user_signal(int signal) {
    sink = signal;
    call_it(); // nests
    sink++;
}

KEEP void in_vdso(void) {
    time((time_t *)8); // asks the kernel
    sink++;
}

KEEP double scale(double factor, volatile int *count) { return *count * factor; }

KEEP void coroutine(void) {
    stop_here();
    _Exit(0);
}

// These two need frame pointers.
KEEP void smash_return_address(void) {
    ((uintptr_t *)__builtin_frame_address(0))[1] = 0x4141414141414141;
    stop_here();
}

KEEP void replace_saved_frame_pointer(const char *how) {
    uintptr_t *frame = __builtin_frame_address(0);
    *frame = !strcmp(how, "loop") ? (uintptr_t)frame : !strcmp(how, "inner") ? (uintptr_t)frame - 64 : 0x1000;
    stop_here();
}

int main(int argc, char **argv) {
    const char *how = argv[argc - 1];
    if (!strcmp(how, "wild"))
        action = (Action *)0x12345678;
    if (!strcmp(how, "data"))
        action = (Action *)data;
    if (!strcmp(how, "heap"))
        action = calloc(1, 64);
    if (!strcmp(how, "abort"))
        give_up(argc); // gives up
    if (!strcmp(how, "vdso"))
        in_vdso();
    if (!strcmp(how, "smash"))
        smash_return_address();
    if (!strcmp(how, "loop") || !strcmp(how, "inner") || !strcmp(how, "unmapped"))
        replace_saved_frame_pointer(how);
    static char other_stack[1 << 16];
    if (!strcmp(how, "coroutine")) {
        ucontext_t context;
        getcontext(&context);
        context.uc_stack = (stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack};
        makecontext(&context, coroutine, 0);
        setcontext(&context);
    }
    if (!strcmp(how, "float")) {
        signal(SIGSEGV, on_fault);
        sink = scale(argc * 1.25, (int *)action);
    }
    if (!strcmp(how, "generated")) {
        // push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret
        void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        ((void (*)(Action *))memcpy(code, "\x55\x48\x89\xe5\xff\xd7\x5d\xc3", 8))(stop_here);
    }
    if (!strcmp(how, "signals")) {
        sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_ONSTACK}, NULL);
        signal(SIGUSR1, on_user_signal);
        raise(SIGUSR1); // raises
    }
    call_it(); // starts
    return sink;
}
