// One value of each shape that the calling convention tells apart, and functions that hand it back.
#include <stdbool.h>

typedef float floats2 __attribute__((vector_size(8)));
typedef int ints4 __attribute__((vector_size(16)));
enum colour { RED, GREEN = -7 };
struct odd { char text[3]; };
struct ints { int a, b, c; };
struct floats { float a, b, c; };
struct doubles { double a[2]; };
struct float_int { float a; int b; };
struct double_long { double a; long b; };
struct char_double { char a; double b; };
struct nested { struct { float a; } in; float b; short c[3]; };
struct bits { int a : 5; unsigned b : 30; float c; };
struct __attribute__((packed)) packed { char a; int b; };
struct __attribute__((aligned(16))) spaced { double a; };
struct __attribute__((aligned(64))) aligned { long a; };
struct extended { long double a; };
struct vector { ints4 a; };
struct large { long a[5]; char b; };
struct huge { int a[100]; };
union number { float a; int b; };
union reals { float a[3]; double b; };
union wide { long double a; int b; };

// `crowd` leaves one register of each kind, and checks the arguments on both sides of the value.
#ifndef SHAPE
#define SHAPE(name, type, ...)                                                                      \
    type name##_value = __VA_ARGS__, name##_zero;                                                   \
    __attribute__((noinline)) type name##_echo(type value) { return value; }                        \
    __attribute__((noinline)) type name##_get(void) { asm volatile(""); return name##_value; }      \
    __attribute__((noinline)) type name##_crowd(long a, long b, long c, long d, long e, double p,   \
            double q, double r, double s, double t, double u, double v, type value, char f,         \
            float w, type again, short g) {                                                         \
        bool whole = a + b + c + d + e == 15 && p + q + r + s + t + u + v == 28;                    \
        return whole && f == -6 && w == 8 && g != 0 ? (g < 0 ? value : again) : name##_zero;        \
    }                                                                                               \
    type name##_copy;                                                                               \
    __attribute__((constructor)) static void name##_use(void) { name##_copy = name##_get(); }
#endif

SHAPE(schar, signed char, -100)
SHAPE(ushort, unsigned short, 65000)
SHAPE(truth, bool, true)
SHAPE(colour, enum colour, GREEN)
#ifdef __SIZEOF_INT128__
SHAPE(int128, __int128, -((__int128)3 << 100) - 5)
#endif
SHAPE(single, float, 1.5f)
SHAPE(real, double, -2.25)
SHAPE(x87, long double, 9007199254740993.0L)
#if __x86_64__ && __linux__
SHAPE(quad, __float128, 3.5)
#endif
SHAPE(cfloat, float _Complex, 1.5f + 2.0fi)
SHAPE(cdouble, double _Complex, -1.5 + 3.0i)
SHAPE(cx87, long double _Complex, 2.5L - 4.0i)
SHAPE(floats2, floats2, {1.5, 2.5})
SHAPE(ints4, ints4, {1, -2, 3, -4})
SHAPE(odd, struct odd, {"ab"})
SHAPE(ints, struct ints, {1, -2, 3})
SHAPE(floats, struct floats, {1.5, 2.5, 3.5})
SHAPE(doubles, struct doubles, {{1.5, 2.5}})
SHAPE(float_int, struct float_int, {1.5, -2})
SHAPE(double_long, struct double_long, {1.5, -2})
SHAPE(char_double, struct char_double, {'x', 2.5})
SHAPE(nested, struct nested, {{1.5}, 2.5, {3, 4, 5}})
SHAPE(bits, struct bits, {-3, 1000000, 2.5})
SHAPE(packed, struct packed, {'x', 123456})
SHAPE(spaced, struct spaced, {6.5})
SHAPE(aligned, struct aligned, {77})
SHAPE(extended, struct extended, {1.25L})
SHAPE(vector, struct vector, {{5, 6, 7, 8}})
SHAPE(large, struct large, {{1, 2, 3, 4, 5}, 'z'})
SHAPE(huge, struct huge, {{1, [99] = 2}})
SHAPE(number, union number, {1.5})
SHAPE(reals, union reals, {{1.5, 2.5, 3.5}})
SHAPE(wide, union wide, {1.5L})

int main(void) { return 0; }
