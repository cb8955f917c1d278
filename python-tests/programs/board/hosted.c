/* Uses the debugger's console and files. */
#include "board.h"

enum { OPEN = 1, CLOSE, WRITE0 = 4, WRITE, READ, ISTTY = 9, SEEK, FLEN = 12, REMOVE = 14, RENAME, SYSTEM = 18, ERRNO };
enum { EXIT = 0x20, FOR_READING = 0, FOR_WRITING = 4, FOR_APPENDING = 8 };

#define CALL(operation, ...) semihost(operation, (long[]){__VA_ARGS__})
#define TEXT(text) (long)(text), sizeof(text) - 1

struct {
    long missing, missing_errno, unwritten, length, unread, is_file_tty, is_console_tty, renamed, removed, shell;
} seen;
char line[16], typed[16];

OPAQUE long open(const char *name, long length, long mode) { return CALL(OPEN, (long)name, mode, length); }

int main(void) {
    semihost(WRITE0, "hello from the board\n"); // greet
    long console = open(":tt", 3, FOR_READING); // after greeting
    if (scene) {
        CALL(READ, console, (long)typed, sizeof typed);
        return 0;
    }
    seen.missing = open("absent", 6, FOR_READING);
    seen.missing_errno = semihost(ERRNO, 0);
    long file = open("draft", 5, FOR_WRITING);
    seen.unwritten = CALL(WRITE, file, TEXT("one }#$* "));
    CALL(CLOSE, file);
    file = open("draft", 5, FOR_APPENDING);
    CALL(WRITE, file, TEXT("two"));
    CALL(CLOSE, file);
    seen.renamed = CALL(RENAME, TEXT("draft"), TEXT("r\xc3\xa9sult 1"));
    file = open("r\xc3\xa9sult 1", 9, FOR_READING);
    seen.length = CALL(FLEN, file);
    CALL(SEEK, file, 4);
    seen.unread = CALL(READ, file, (long)line, sizeof line);
    seen.is_file_tty = CALL(ISTTY, file);
    seen.is_console_tty = CALL(ISTTY, console);
    seen.removed = CALL(REMOVE, TEXT("junk"));
    seen.shell = CALL(SYSTEM, TEXT("echo shell ran; exit 3"));
    CALL(EXIT, 0x20026, 9); // exit
    return 0;
}
