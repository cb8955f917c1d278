// Many kinds of type, variable and frame in a few kilobytes. It needs no library, and so builds for any target.
namespace zoo {
enum class Food : unsigned char { Meat = 1, Hay = 2 };
typedef unsigned long Count;

struct Animal {
    virtual int eat(Food food) const { return legs + int(food); }
    int legs = 4;
    static int born;
};
int Animal::born = 3;
struct Pet : virtual Animal {
    const char *name = "tom";
    unsigned tame : 1, age : 7;
};
struct Cat : Pet {
    int eat(Food) const override { return 9; }
    union {
        float weight = 2.5f;
        short marks[2];
    };
};
template <class T, int N> struct Cage {
    T inside[N];
    T &operator[](int index) { return inside[index]; }
};
} // namespace zoo
using namespace zoo;

struct Pair {
    long first;
    double second;
};
Cage<Pair, 2> cage = {{{1, 1.5}, {2, 2.5}}};
int Animal::*limb = &Animal::legs;
volatile Count total;

static inline __attribute__((always_inline)) long twice(long number) { return total += 2 * number; }

__attribute__((noinline)) Pair weigh(Pair pair, const Animal &animal) {
    pair.first += twice(animal.eat(Food::Meat));
    return pair;
}

__attribute__((noinline)) long feed(int portions) {
    static int meals;
    volatile char bowl[portions + 1];
    Cat cat;
    bowl[0] = ++meals;
    auto serve = [&](int index) { return weigh(cage[index], cat).first; };
    for (int index = 0; index < portions; index++)
        total += serve(index & 1);
    return bowl[0];
}

__attribute__((noinline)) long relay(int portions) { return feed(portions + 1); }

#ifdef __EXCEPTIONS
void risky();
int careful() {
    try {
        risky();
    } catch (int code) {
        return code;
    }
    return 0;
}
#endif

extern "C" int main() {
    total += relay(2) + relay(1);
    __builtin_trap();
}
