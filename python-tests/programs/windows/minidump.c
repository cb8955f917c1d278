// A whole minidump as data, laid out by Windows' own headers for the machine that it is compiled for.
// facts.h has what the dump is to say.
#include <windows.h>

#include <dbghelp.h>
#include <stddef.h>

#include "facts.h"

#define PLACE(field) {sizeof dump.field, offsetof(struct Dump, field)}

__attribute__((section(".dump"))) struct Dump {
    MINIDUMP_HEADER header;
    MINIDUMP_DIRECTORY directory[5];
    MINIDUMP_SYSTEM_INFO system;
    struct { ULONG32 count; MINIDUMP_THREAD thread; } threads;
    struct { ULONG32 count; MINIDUMP_MODULE module; } modules;
    struct { ULONG32 count, thread, name, name_high; } names;
    MINIDUMP_EXCEPTION_STREAM exception;
    struct { ULONG32 size; WCHAR text[32]; } module_name, thread_name;
    CONTEXT context;
    unsigned char stack[STACK_SIZE];
} dump = {
    .header = {MINIDUMP_SIGNATURE, MINIDUMP_VERSION, 5, offsetof(struct Dump, directory)},
    .directory = {
        {SystemInfoStream, PLACE(system)},
        {ThreadListStream, PLACE(threads)},
        {ModuleListStream, PLACE(modules)},
        {24, PLACE(names)},
        {ExceptionStream, PLACE(exception)},
    },
    .system = {.ProcessorArchitecture = PROCESSOR, .PlatformId = VER_PLATFORM_WIN32_NT},
    .threads = {1, {.ThreadId = 8, .Stack = {STACK_START, PLACE(stack)}, .ThreadContext = PLACE(context)}},
    .modules = {1, {IMAGE_BASE, IMAGE_SIZE, 0, IMAGE_STAMP, offsetof(struct Dump, module_name)}},
    .names = {1, 8, offsetof(struct Dump, thread_name)},
    .exception = {8, 0, {EXCEPTION_ACCESS_VIOLATION, 0, 0, FAULT, 2, 0, {1, 16}}, PLACE(context)},
    .module_name = {64, L"D:\\Büro\\FRAMES.EXE"},
    .thread_name = {64, L"größte"},
    .context = {.ContextFlags = CONTEXT_FULL, REGISTERS},
    .stack = {STACK},
};
