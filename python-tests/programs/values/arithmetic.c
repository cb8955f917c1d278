// Prints "EXPRESSION => VALUE TYPE" for expressions that a debugger must agree with.
#include <complex.h>
#include <stdint.h>
#include <stdio.h>

static void show_signed(long long value) { printf("%lld", value); }
static void show_unsigned(unsigned long long value) { printf("%llu", value); }
static void show_float(float value) { printf("%.9g", value); }
static void show_double(double value) { printf("%.17g", value); }
static void show_extended(long double value) { printf("%.21Lg", value); }
static void show_complex(double complex value) { printf("%.17g + %.17gi", creal(value), cimag(value)); }

#define CHECK(...)                                                                                            \
    (printf("%s => ", #__VA_ARGS__),                                                                          \
     _Generic((__VA_ARGS__), float: show_float, double: show_double, long double: show_extended,              \
              double complex: show_complex, unsigned: show_unsigned, unsigned long: show_unsigned,            \
              unsigned long long: show_unsigned, default: show_signed)(__VA_ARGS__),                          \
     puts(""))

typedef unsigned short word;
enum level { LOW = -1, HIGH = 7 } level = HIGH;
struct bits { unsigned small : 3; int negative : 5; unsigned whole : 32; } bits = {5, -7, 4000000000};
struct record { char tag; long cells[4]; struct record *self; } record = {'r', {10, 20, 30, 40}, &record};
signed char tiny = -100;
unsigned char byte = 250;
word half = 65535;
int n = -7, m = 3, matrix[2][3] = {{1, 2, 3}, {4, 5, 6}};
unsigned u = 4000000000;
long big = -5000000000;
float f = 0.1f;
double d = -2.75;
long double e = 1.0L / 3;
double complex z = 3 + 4 * I;
long *cursor = &record.cells[1];

int main(void) {
    CHECK(1 + 2 * 3 - 4 / 2 % 3); // here
    CHECK(n / m);
    CHECK(n % m);
    CHECK(n >> 1);
    CHECK(u >> 4 << 3);
    CHECK(n + u);
    CHECK(n < u);
    CHECK(big < u);
    CHECK(byte + byte);
    CHECK(tiny * byte);
    CHECK(~byte);
    CHECK(-half);
    CHECK(-u);
    CHECK(half << 4);
    CHECK(1 | 2 ^ 3 & 4 == 4);
    CHECK(!n + !!d);
    CHECK(n && 0 || m > 2);
    CHECK(m > 2 ? n : u);
    CHECK(m ? 1 : 2.5);
    CHECK((n, m));
    CHECK(0x7fffffff + 0u + 1);
    CHECK(-0x80000000 > 0);
    CHECK(-2147483648 > 0);
    CHECK(18446744073709551615u / 3);
    CHECK(017 + 0b101 + 'a' + '\n' + '\377');
    CHECK(bits.small - 6);
    CHECK(bits.negative * 2);
    CHECK(bits.whole + 0);
    CHECK(level + LOW);
    CHECK(f * 3);
    CHECK(f * 3.0);
    CHECK(f == 0.1);
    CHECK(d / 2 + n);
    CHECK(e * 2 + 1);
    CHECK(0x1.8p1 + 1e-3 + .5f);
    CHECK((int)d);
    CHECK((word)n + 0);
    CHECK((unsigned char)n + (signed char)byte);
    CHECK((float)16777217);
    CHECK((_Bool)0.5 + 0);
    CHECK((uint32_t)big);
    CHECK((long)(((unsigned __int128)u << 64) >> 70));
    CHECK(z * z + 1);
    CHECK(z / (z - 1));
    CHECK(__imag__ ~z);
    CHECK(sizeof(struct record) + sizeof record.cells + sizeof(long double));
    CHECK(sizeof(int (*)[3]) + sizeof(int *[3]) + sizeof "abc" + sizeof(byte + byte));
    CHECK(_Alignof(struct record));
    CHECK((word)-1 + 0);
    CHECK((n)-1);
    CHECK(cursor[1] + cursor[-1] + 2[cursor]);
    CHECK(*(cursor + 2) - *cursor);
    CHECK(&record.cells[3] - cursor);
    CHECK(cursor > record.cells);
    CHECK(record.self->self->cells[m]);
    CHECK((*record.self).tag + 0);
    CHECK(**matrix + *matrix[1] + *(*(matrix + 1) + 2));
    CHECK(((int *)matrix)[4]);
    CHECK((unsigned long)&((struct record *)0)->self);
    CHECK("hello"[1] + 0);
    CHECK((struct bits){.negative = -2, 9}.whole + 0);
    CHECK(((int[]){5, 6, 7})[2]);
    CHECK((typeof(half))70000 + 0);
    CHECK(m++ + 10);
    CHECK(--n);
    CHECK((byte += 10) + 0);
    CHECK(d *= m);
    CHECK(n <<= 2);
    CHECK((bits.negative = 17) + 0);
    CHECK(*cursor++);
    CHECK(*cursor);
    CHECK(n = m = 9.9);
}
