/* Faults as an app does, on purpose in the places where ART does, and then by accident. With -DLIBRARY it is
   libart.so, and with glibc's linker under the name `linker64` it passes for a program of Android. */
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef LIBRARY
int nterp_op_iget(int *object) { return *object; }
int native_part_of_art(int *object) { return *object; }
#else
int nterp_op_iget(int *), native_part_of_art(int *);

static sigjmp_buf recovery;
static int handled;

static void recover(int signal) {
    handled++;
    siglongjmp(recovery, 1);
}

static int user_code(int *object) { return *object; }

static void attempt(int (*code)(int *), int *object) {
    if (!sigsetjmp(recovery, 1)) code(object);
}

/* A page with this name in the process's mappings. Past its `size` bytes, a read is a bus error. */
static void *named_page(const char *name, size_t size) {
    int file = memfd_create(name, 0);
    ftruncate(file, size);
    return mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_SHARED, file, 0);
}

int main(void) {
    for (int number = 1; number < 43; number++)
        if (number == SIGSEGV || number == SIGBUS || number >= 34) signal(number, recover);
    void *compiled = memcpy(named_page("jit-cache", 4096), "\x8b\x07\xc3", 3); /* mov (%rdi), %eax; ret */
    attempt(compiled, NULL);
    attempt(nterp_op_iget, NULL);
    attempt(native_part_of_art, named_page("[anon:dalvik-main space]", 0));
    for (int number = 34; number < 42; number++)
        if (!sigsetjmp(recovery, 1)) raise(number);
    printf("handled %d\n", handled);
    fflush(stdout);

    attempt(user_code, NULL);
    attempt(native_part_of_art, NULL);
    attempt(NULL, NULL);
    attempt(user_code, named_page("other", 0));
    if (!sigsetjmp(recovery, 1)) raise(42);
    printf("handled %d\n", handled);
    return 0;
}
#endif
