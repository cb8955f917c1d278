// The Windows program of the live tests and the minidumps. Its first argument chooses how it ends,
// and with a second it writes a dump, which is "full" or not.
#include <windows.h>

#include <dbghelp.h>
#include <stdio.h>
#include <string.h>

#define KEEP __attribute__((noinline))

struct entry {
    int id;
    double amount;
    const char *note;
};

// With no dllimport, calls go through an import thunk.
int plugin_triple(int value);
const char *plugin_label(void);

_Thread_local int own_number = 7;
int balance;
volatile int sink, spinning;
int *on_heap;
const char *plugin_name;
int (*late_triple)(int);
static const char *dump_kind;
static HANDLE parked;

KEEP int post(struct entry *entry, int times) {
    int sum = 0;
    for (int i = 0; i < times; i++)
        sum += entry->id + sink;
    balance = sum; // posted
    return sum;
}

KEEP void park(int number) {
    sink = 0; // parking
    SetEvent(parked);
    Sleep(INFINITE);
    sink = number;
}

static DWORD WINAPI clerk(void *argument) {
    HRESULT(WINAPI * describe)(HANDLE, PCWSTR) =
        (void *)GetProcAddress(GetModuleHandleA("kernelbase.dll"), "SetThreadDescription");
    describe(GetCurrentThread(), L"clerk");
    own_number = (int)(INT_PTR)argument;
    park(own_number);
    return own_number;
}

static DWORD WINAPI write_dump(void *fault) {
    MINIDUMP_TYPE type = strcmp(dump_kind, "full") ? MiniDumpNormal : MiniDumpWithFullMemory;
    HANDLE file = CreateFileA("crash.dmp", GENERIC_WRITE, 0, 0, CREATE_ALWAYS, 0, 0);
    return !MiniDumpWriteDump(GetCurrentProcess(), GetCurrentProcessId(), file, type, fault, 0, 0);
}

static LONG WINAPI on_crash(EXCEPTION_POINTERS *pointers) {
    MINIDUMP_EXCEPTION_INFORMATION fault = {GetCurrentThreadId(), pointers, FALSE};
    TerminateProcess(GetCurrentProcess(), write_dump(&fault));
    return 0;
}

KEEP void settle(struct entry *entry, volatile int *nowhere) {
    *nowhere = entry->id; // crashes
    sink = 1;
}

KEEP int use_late_plugin(int value) {
    HMODULE late = LoadLibraryA("late.dll");
    int (*triple)(int) = (int (*)(int))GetProcAddress(late, "plugin_triple");
    int result = triple(value);
    FreeLibrary(late);
    return result;
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    struct entry rent = {12, 2.5, "rent"};
    on_heap = malloc(sizeof *on_heap);
    *on_heap = 99;
    plugin_name = plugin_label();
    int total = post(&rent, 3); // calls post
    total += plugin_triple(total); // calls the import
    total += use_late_plugin(1); // after the import
    total += use_late_plugin(2);
    parked = CreateEventA(0, 0, 0, 0);
    CreateThread(0, 0, clerk, (void *)21, 0, 0);
    WaitForSingleObject(parked, INFINITE);
    spinning = !strcmp(mode, "spin");
    balance = total; // all parked
    if (argc > 2) {
        late_triple = (int (*)(int))GetProcAddress(LoadLibraryA("late.dll"), "plugin_triple");
        dump_kind = argv[2];
        SetUnhandledExceptionFilter(on_crash);
    }
    if (!strcmp(mode, "crash"))
        settle(&rent, (int *)(INT_PTR)(sink + 16)); // calls settle
    if (!strcmp(mode, "raise"))
        RaiseException(0xe0001234, 0, 0, 0);
    if (!strcmp(mode, "throw"))
        RaiseException(0xe06d7363, 0, 0, 0); // as Microsoft's compiler throws
    while (spinning)
        sink++;
    printf("total=%d\n", total);
    return own_number;
}
