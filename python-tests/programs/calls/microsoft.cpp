// Classes under Microsoft's C++ rules. It needs no library.
#define KEEP __attribute__((noinline))

struct Plain { int a, b; };
struct Constructed { int a, b; KEEP Constructed(int a) : a(a), b(2 * a) {} };
struct Private { int a; KEEP Private twin() const { return *this; } private: friend int main(); int b; };
int alive;
struct Destructs { int a; KEEP ~Destructs() { alive--; } };
struct Counted {
    int id;
    KEEP Counted(int id) : id(id) { alive++; }
    KEEP Counted(const Counted &other) : id(other.id + 100) { alive++; }
    KEEP ~Counted() { alive--; }
};
struct Maker {
    int base;
    KEEP Plain member(int add, float more) { return {base + add, (int)more}; }
    KEEP static Plain alone(int a) { return {a, 9}; }
};

KEEP Plain plain(int a) { return {a, -a}; }
KEEP Constructed constructed(int a) { return Constructed(a); }
KEEP Private hidden(const Private &from) { return from.twin(); }
KEEP int small(Destructs given, Constructed other) { return given.a + other.b; }
KEEP int consume(Counted counted) { return counted.id; }
KEEP void ready() { asm volatile(""); }

extern "C" int _fltused = 0;
int model[] = {sizeof(long), sizeof(long double)};

int main() {
    Maker maker{10};
    Private secret;
    secret.a = 1, secret.b = 2;
    Destructs destructs{3};
    Counted counted(7);
    Constructed made(4);
    ready();
    return maker.member(1, 2).a + Maker::alone(1).a + constructed(3).a + plain(4).a + hidden(secret).a +
           small(destructs, made) + consume(counted);
}
