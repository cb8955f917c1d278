/* A JIT compiler in miniature. Each argument is an object file, whose code it copies to one and the same
   place, registers, runs and unregisters. With -DANDROID its list has ART's extensions. */
#include <fcntl.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct entry {
    struct entry *next, *previous;
    char *object;
    uint64_t size;
#ifdef ANDROID
    uint64_t timestamp;
    uint32_t sequence;
#endif
};

struct {
    uint32_t version, action;
    struct entry *relevant, *first;
    char magic[8];
    uint32_t flags, descriptor_size, entry_size, sequence;
    uint64_t timestamp;
} __jit_debug_descriptor = {
    .version = 1,
#ifdef ANDROID
    .magic = "Android2",
#endif
};

__attribute__((noinline)) void __jit_debug_register_code(void) { __asm__ volatile(""); }

static void announce(int action, struct entry *entry) {
    __jit_debug_descriptor.action = action;
    __jit_debug_descriptor.relevant = entry;
    __jit_debug_descriptor.first = action == 2 ? NULL : entry;
    __jit_debug_descriptor.sequence += 2;
#ifdef ANDROID
    entry->timestamp = ++__jit_debug_descriptor.timestamp;
    entry->sequence = 2 * entry->timestamp + (action != 1);
#endif
    __jit_debug_register_code();
}

static int callback(int n) {
    return n + 1; // called back
}

void between(void) {}

int main(int count, char **words) {
    static char object[1 << 16];
    static struct entry entry = {.object = object};
    char *code = mmap((void *)0x10000000, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    for (int word = 1; word < count; word++) {
        entry.size = read(open(words[word], O_RDONLY), object, sizeof object);
        ElfW(Ehdr) *header = (void *)object;
        ElfW(Shdr) *sections = (void *)(object + header->e_shoff);
        for (ElfW(Shdr) *section = sections; section < sections + header->e_shnum; section++) {
            if (section->sh_flags & SHF_EXECINSTR && section->sh_size) {
                memcpy(code, object + section->sh_offset, section->sh_size);
                __builtin___clear_cache(code, code + section->sh_size);
                section->sh_addr = (uintptr_t)code;
            } else if (section->sh_flags & SHF_ALLOC) {
                section->sh_addr = (uintptr_t)code + 2048;
            }
        }
        /* What the debugger is told may be another description of that code. */
        if (getenv("DESCRIPTION")) entry.size = read(open(getenv("DESCRIPTION"), O_RDONLY), object, sizeof object);
        announce(1, &entry);
        printf("result %d\n", ((int (*)(int (*)(int), int))code)(callback, 20)); // running
        fflush(stdout);
        announce(2, &entry);
        between();
    }
    return 0;
}
