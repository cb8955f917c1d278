// One variable of every kind that C has.
#include <complex.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uchar.h>
#include <unistd.h>
#include <wchar.h>

enum color { RED, GREEN = 5, BLUE };
enum mode { READ = 1, WRITE = 2, EXECUTE = 4 };
struct point { int x, y; };
typedef struct point point_t;
struct node { int weight; struct node *next; };
struct __attribute__((packed)) packed { char tag; int low : 3; unsigned long long wide : 60; int high : 9; };
struct holes { char a; long b; unsigned c : 3; short d; };
struct flexible { int count; short cells[]; };
struct tagged { int tag; union { int whole; struct { short low, high; }; }; };
struct opaque;
typedef int four_ints __attribute__((vector_size(16)));

char letter = 'A';
unsigned char byte = 200;
bool truth = true;
float single = 1.1f;
double real = 2.5;
long double extended = 0.125L;
__int128 huge = -((__int128)1 << 100);
double complex wave = 1.5 + 2 * I;
four_ints lanes = {1, 2, 3, 4};
enum color color = BLUE, stray = 9;
enum mode mode = READ | EXECUTE, odd_mode = WRITE | 16;
char buffer[32] = "hi\n";
char exact[3] = "abc";
const char *text = "caf\xc3\xa9 \033[0m\xff", *no_text, *wild_text = (const char *)0xdead0000;
const wchar_t *wide = L"snow ☃";
char16_t utf16[] = u"a😀";
int primes[5] = {2, 3, 5, 7, 11}, zeros[1000] = {1}, grid[2][3] = {{1, 2, 3}, {4, 5, 6}};
int counting[300];
point_t origin = {3, -4}, *somewhere = &origin, corners[2] = {{1, 2}, {3, 4}};
struct node last = {2, NULL}, first = {1, &last};
struct packed packed = {'p', -3, 0xfedcba987654321, -200};
struct holes holes;
struct tagged tagged = {1, {.whole = 0x20001}};
struct flexible *flexible;
struct opaque *opaque = (struct opaque *)&origin;
static int twice(int n) { return 2 * n; }
int (*operation)(int) = twice;
_Thread_local int per_thread = 77;

static int inner(int rows, int columns, int (*view)[columns]) {
    static int calls = 40;
    int table[rows][columns];
    for (int r = 0; r < rows; r++)
        for (int c = 0; c < columns; c++) table[r][c] = 10 * r + c;
#ifndef __clang__
    struct { short cells[columns]; int after; } stretched;
    stretched.after = stretched.cells[0] = stretched.cells[1] = stretched.cells[2] = 7;
    stretched.after++;
#endif
    calls++;
    errno = 33;
    optind = 6;
    return table[1][2] + view[1][0]; // here
}

int main(void) {
    int outer_local = 123;
    for (int i = 0; i < 300; i++) counting[i] = i;
    flexible = calloc(1, sizeof *flexible + 3 * sizeof(short));
    flexible->cells[2] = 99;
    outer_local += inner(2, 3, grid);
    printf("origin=%d,%d packed=%d,%llx,%d buffer=%s real=%g color=%d primes=%d,%d first=%d\n", origin.x, origin.y,
           packed.low, (unsigned long long)packed.wide, packed.high, buffer, real, color, primes[0], primes[4],
           first.next == NULL);
    return outer_local == 0;
}
