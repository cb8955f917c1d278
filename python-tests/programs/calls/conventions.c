// The shapes of shapes.c and more, for any machine. It needs no library, not even for floating point.
#include <stdarg.h>
#include <stddef.h>

#define KEEP __attribute__((noinline))
#define IS(type, bits, a, b) (((union { type number; bits raw; }){a}).raw == ((union { type number; bits raw; }){b}).raw)
#define IS_FLOAT(a, b) IS(float, int, a, b)
#define IS_DOUBLE(a, b) IS(double, long long, a, b)

// `early` has gaps for alignment on both sides of the value. `late` leaves one of eight registers of each kind.
#define SHAPE(name, type, ...)                                                                      \
    type name##_value = __VA_ARGS__, name##_zero, name##_copy;                                      \
    KEEP type name##_get(void) { asm volatile("" ::: "memory"); return name##_value; }              \
    KEEP type name##_early(int a, float p, type value, double q, float r, long long b) {            \
        int whole = a == -1 && IS_FLOAT(p, 2) && IS_DOUBLE(q, 3) && IS_FLOAT(r, 4) && b == -5;      \
        return whole ? value : name##_zero;                                                         \
    }                                                                                               \
    KEEP type name##_late(long a, long b, long c, long d, long e, long f, unsigned g, double p,     \
            double q, double r, double s, double t, double u, double v, type value,                 \
            signed char h, float w, short i) {                                                      \
        int whole = a + b + c + d + e + f == 21 && g == 0xfffffff0 && IS_DOUBLE(p, 1) && IS_DOUBLE(v, 7); \
        return whole && h == -8 && IS_FLOAT(w, 9) && i == -10 ? value : name##_zero;                \
    }                                                                                               \
    __attribute__((constructor)) static void name##_use(void) { type got = name##_get(); name##_copy = got; }

#include "shapes.c"

struct one_float { float a; };
struct four_doubles { double a, b[3]; };
struct five_floats { float a[5]; };
struct float_double { float a; double b; };
struct float_pointer { float a; void *b; };
struct float_bits { float a; int b : 7; };
struct longs { long long a, b; };
struct vectors { floats2 a, b; };
struct half { short a; };

SHAPE(word, unsigned, 0x80000001)
SHAPE(llong, long long, -5000000000)
SHAPE(one_float, struct one_float, {1.5})
SHAPE(four_doubles, struct four_doubles, {1.5, {2.5, 3.5, 4.5}})
SHAPE(five_floats, struct five_floats, {{1, 2, 3, 4, 5}})
SHAPE(float_double, struct float_double, {1.5, 2.5})
SHAPE(float_pointer, struct float_pointer, {1.5, (void *)16})
SHAPE(float_bits, struct float_bits, {1.5, -9})
SHAPE(longs, struct longs, {-1, 5000000000})
SHAPE(vectors, struct vectors, {{1, 2}, {3, 4}})
SHAPE(half, struct half, {-2})

// Gives `last` if all that comes before it is as expected.
KEEP int listed(float first, ...) {
    va_list list;
    va_start(list, first);
    int whole = IS_FLOAT(first, 1);
    whole &= va_arg(list, long long) == -2;
    whole &= va_arg(list, int) == 3;
    whole &= IS_DOUBLE(va_arg(list, double), 4);
    whole &= IS_FLOAT(va_arg(list, struct floats).c, 3.5);
    whole &= va_arg(list, struct large).b == 'z';
    whole &= va_arg(list, struct longs).b == 5000000000;
    int last = va_arg(list, int);
    va_end(list);
    return whole ? last : 0;
}

KEEP int twice(int n) { return 2 * n; }
#if __arm__ && __ARM_ARCH_ISA_ARM
KEEP __attribute__((target("arm"))) int in_arm(int n) { return n + 1; }
KEEP __attribute__((target("thumb"))) int in_thumb(int n) { return n + 2; }
#endif
KEEP int apply(int (*function)(int), int n) { return function(n) + 100; }
int (*chosen)(int) = twice;

KEEP int last_of(const char *text) {
    while (text[1]) text++;
    return *text;
}

// What the compiler makes of C's own types.
int model[] = {
    sizeof(long), sizeof(long double), sizeof(L'a'), sizeof(sizeof 1), sizeof((char *)2 - (char *)1), (char)-1 < 0,
    (__typeof__(L'a'))-1 < 0, _Alignof(long long), _Alignof(struct char_double), _Alignof(long double), sizeof(4294967296),
};

#if !__STDC_HOSTED__
KEEP void *memcpy(void *to, const void *from, size_t size) {
    while (size--) ((volatile char *)to)[size] = ((const char *)from)[size];
    return to;
}
#if __arm__
void *__aeabi_memcpy(void *, const void *, size_t) __attribute__((alias("memcpy")));
void *__aeabi_memcpy4(void *, const void *, size_t) __attribute__((alias("memcpy")));
void *__aeabi_memcpy8(void *, const void *, size_t) __attribute__((alias("memcpy")));
#endif

extern void (*__init_array_start[])(void), (*__init_array_end[])(void);

#if __i386__
__attribute__((force_align_arg_pointer))
#endif
void _start(void) {
    for (void (**each)(void) = __init_array_start; each < __init_array_end; each++) (*each)();
    int (*volatile last)(void) = main;
    for (last();;) {}
}
#endif
