/* A dynamic linker for x86-64 that shows a debugger what Bionic's does, and nothing else: its list of
   libraries, its hook and its table of thread-local storage. Its symbols get the prefix `__dl_` afterwards.
   It needs no relocation itself. -DSKEW gives the table the layout that it has had since Android 15. */
#include <elf.h>

#include "system.h"

struct link_map {
    size_t bias;
    const char *name;
    Elf64_Dyn *dynamic;
    struct link_map *next, *previous;
    char storage[512];
};

enum { CONSISTENT, ADDING, DELETING };
static struct {
    int version;
    struct link_map *first;
    void *hook;
    int state;
} volatile _r_debug = {1};

struct tls_module {
    size_t size, alignment;
#ifdef SKEW
    size_t skew;
#endif
    const char *image;
    size_t image_size, static_offset, first_generation;
    void *owner;
};

static struct tls_module tls_table[8];
static struct { struct tls_module *begin, *end, *limit; } volatile tls_modules __asm__("_ZL13g_tls_modules");
static struct { size_t count, next, generation; char *blocks[8]; } vector;
static size_t generation, static_size;
static _Alignas(64) char static_tls[4096];
static char **slots;

static struct link_map maps[16], *tail;
static int map_count, is_started;
extern Elf64_Dyn _DYNAMIC[] __attribute__((visibility("hidden")));
extern char __ehdr_start[] __attribute__((visibility("hidden")));

__attribute__((noinline)) void rtld_db_dlactivity(void) { __asm__ volatile(""); }

static void notify(int state) {
    _r_debug.state = state;
    rtld_db_dlactivity();
}

static void copy(char *to, const char *from, size_t count) {
    while (count--) *to++ = *from++;
}

static struct link_map *append(const char *name, size_t bias, Elf64_Dyn *dynamic) {
    struct link_map *map = &maps[map_count++];
    for (char *to = map->storage; (*to++ = *name++);) {}
    map->name = map->storage, map->bias = bias, map->dynamic = dynamic, map->previous = tail;
    if (tail) tail->next = map; else _r_debug.first = map;
    return tail = map;
}

static void *tls_address(size_t *request) {
    vector.count = 8;
    for (size_t index = 0; index < 8; index++) {
        struct tls_module *module = &tls_table[index];
        if (module->first_generation > vector.generation)
            vector.blocks[index] = module->static_offset == -1ul ? 0 : static_tls + module->static_offset;
    }
    vector.generation = generation;
    struct tls_module *module = &tls_table[request[0] - 1];
    char **block = &vector.blocks[request[0] - 1];
    if (!*block) copy(*block = map_memory(0, 4096, -1, 0), module->image, module->image_size);
    return *block + request[1];
}

static size_t register_tls(Elf64_Phdr *header, size_t bias, size_t static_offset) {
    size_t index = 0;
    while (tls_table[index].owner) index++;
    struct tls_module *module = &tls_table[index];
    module->size = header->p_memsz, module->alignment = header->p_align;
    module->image = module->owner = (char *)bias + header->p_vaddr, module->image_size = header->p_filesz;
    module->static_offset = static_offset, module->first_generation = ++generation;
    if (static_offset != -1ul) copy(static_tls + static_offset, module->image, module->image_size);
    if (module >= tls_modules.end) tls_modules.end = module + 1;
    return index + 1;
}

static size_t tag(Elf64_Dyn *dynamic, long wanted) {
    while (dynamic->d_tag && dynamic->d_tag != wanted) dynamic++;
    return dynamic->d_un.d_val;
}

static void relocate(size_t bias, Elf64_Dyn *dynamic, size_t tls_id) {
    Elf64_Sym *symbols = (void *)(bias + tag(dynamic, DT_SYMTAB));
    for (int table = 0; table < 2; table++) {
        Elf64_Rela *entry = (void *)(bias + tag(dynamic, table ? DT_JMPREL : DT_RELA));
        for (size_t count = tag(dynamic, table ? DT_PLTRELSZ : DT_RELASZ) / sizeof *entry; count--; entry++) {
            size_t *place = (void *)(bias + entry->r_offset), value = symbols[ELF64_R_SYM(entry->r_info)].st_value;
            switch (ELF64_R_TYPE(entry->r_info)) {
            case R_X86_64_RELATIVE: *place = bias + entry->r_addend; break;
            case R_X86_64_DTPMOD64: *place = tls_id; break;
            case R_X86_64_DTPOFF64: *place = value; break;
            default: *place = value ? bias + value : (size_t)tls_address;
            }
        }
    }
}

/* Maps the library that starts at `offset` in `file`, lists it as `name`, and gives its entry. */
static void *load(const char *name, const char *file, size_t offset) {
    int descriptor = system_call(2, (long)file, 0, 0, 0, 0, 0);
    Elf64_Ehdr *header = (void *)map_memory(0, 1 << 20, descriptor, offset);
    Elf64_Phdr *segment = (void *)((char *)header + header->e_phoff);
    size_t bias = (size_t)map_memory(0, 1 << 20, -1, 0), tls_id = 0;
    Elf64_Dyn *dynamic = 0;
    for (int count = header->e_phnum; count--; segment++) {
        size_t slack = segment->p_vaddr % 4096;
        if (segment->p_type == PT_LOAD)
            map_memory(bias + segment->p_vaddr - slack, segment->p_memsz + slack, descriptor,
                       offset + segment->p_offset - slack);
        if (segment->p_type == PT_DYNAMIC) dynamic = (void *)(bias + segment->p_vaddr);
        if (segment->p_type == PT_TLS) tls_id = register_tls(segment, bias, is_started ? -1ul : (static_size += 512));
    }
    relocate(bias, dynamic, tls_id);
    notify(ADDING);
    append(name, bias, dynamic);
    notify(CONSISTENT);
    return (char *)bias + header->e_entry;
}

static void unload_last(void) {
    for (struct tls_module *module = tls_table; module < tls_modules.end; module++)
        if ((size_t)module->image - tail->bias < 1 << 20) module->image = module->owner = 0, module->first_generation = 0;
    notify(DELETING);
    (tail = tail->previous)->next = 0;
    notify(CONSISTENT);
}

__attribute__((used)) static void start(size_t *stack) {
    char **words = (char **)stack + 1;
    size_t *pair = stack + stack[0] + 2, values[64];
    while (*pair++) {}
    for (; pair[0]; pair += 2) values[pair[0] % 64] = pair[1];
    Elf64_Phdr *segment = (void *)values[AT_PHDR];
    size_t bias = (size_t)segment - segment->p_vaddr, own_size = 0;
    Elf64_Dyn *dynamic = 0;
    const char *own_name = 0;
    tls_modules.begin = tls_modules.end = tls_table;
    for (int count = values[AT_PHNUM]; count--; segment++) {
        if (segment->p_type == PT_DYNAMIC) dynamic = (void *)(bias + segment->p_vaddr);
        if (segment->p_type == PT_INTERP) own_name = (char *)bias + segment->p_vaddr;
        if (segment->p_type == PT_TLS) register_tls(segment, bias, 0), own_size = segment->p_memsz;
    }
    slots = (char **)(static_tls + own_size);
    slots[0] = (char *)slots, slots[8] = (char *)&vector.generation;
    system_call(158, 0x1002, (long)slots, 0, 0, 0, 0);

    /* The executable has a name, and older versions list it with no address. */
    append(words[0], 0, 0);
    append(own_name, (size_t)__ehdr_start, _DYNAMIC);
    notify(ADDING);
    append("[vdso]", values[AT_SYSINFO_EHDR], 0);
    notify(CONSISTENT);
    struct services services = {load, unload_last, load(words[1], words[1], 0)};
    relocate(bias, dynamic, 1);
    is_started = 1;
    system_call(231, ((int (*)(char **, struct services *))values[AT_ENTRY])(words, &services), 0, 0, 0, 0, 0);
}

__asm__(".globl _start\n_start: mov %rsp, %rdi\n call start");
