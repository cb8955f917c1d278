/* What stands in for a C library in the programs that linker.c loads. */
#include <stddef.h>

typedef int entry_point(int);

/* What the linker hands the program's entry. */
struct services {
    void *(*load)(const char *name, const char *file, size_t offset);
    void (*unload_last)(void);
    /* The entry of the library that the first argument names, which is loaded before the program starts. */
    entry_point *needed;
};

static inline long system_call(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
    return number;
}

/* Private memory for any use: at `address` unless that is 0, and of a file unless `descriptor` is -1. */
static inline char *map_memory(size_t address, size_t size, int descriptor, size_t offset) {
    return (char *)system_call(9, address, size, 7, 2 | (address ? 0x10 : 0) | (descriptor < 0 ? 0x20 : 0), descriptor, offset);
}
