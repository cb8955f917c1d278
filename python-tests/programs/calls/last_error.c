// The two error codes that a call must leave alone on Windows.
#include <errno.h>
#include <windows.h>

int fails(void) {
    SetLastError(6);
    return errno = 9;
}
void ready(void) {}

int main(void) {
    errno = 2;
    SetLastError(3);
    ready();
    int last = GetLastError();
    return 10 * errno + last;
}
