// C++'s classes and names, with no library beneath, for either ABI.
volatile int sink;
extern "C" __attribute__((noinline)) void stop_here(int value) { sink = value; }

namespace zoo {
enum class Diet : unsigned char { Plants, Meat = 200 };
enum Size { Small, Large };
constexpr int limit = 12;
int keepers = 3;
namespace {
volatile int secret = 77;
}

struct Animal {
    int legs = 4;
    static int population;
    static const int kingdom = 9;
    virtual int sound() const { return 1; }
    virtual int weight() const { return 10; }
};
int Animal::population = 2;

struct Tagged {
    long long tag = 99;
    virtual int id() { return 5; }
};

class Cat : public Animal, public Tagged {
    int lives = 9;

public:
    struct Collar { char letter; Diet diet; };
    typedef short Age;
    Collar collar = {'c', Diet::Meat};
    Age age = 6;
    int weight() const override { return lives + 1; }
    __attribute__((noinline)) int id() override {
        stop_here(lives); // in id
        return lives + age;
    }
    __attribute__((noinline)) int feed(int grams) { return grams + lives + sink; }
    __attribute__((noinline)) int feed(const char *dish) { return dish[0] + sink; }
    __attribute__((noinline)) static int count() { return population + sink; }
};

struct Swimmer : virtual Animal { int fins = 2; };
struct Flyer : virtual Animal { int wings = 3; };
struct Duck : Swimmer, Flyer {
    int feathers = 1000;
    int sound() const override { return feathers; }
};

template <class T, int N> struct Pen {
    T places[N];
    T first() const {
        stop_here(N); // in first
        return places[0];
    }
};
} // namespace zoo

zoo::Pen<short, 3> pen = {{7, 8, 9}};
zoo::Size size = zoo::Large;
int zoo::Animal::*member = &zoo::Animal::legs;

__attribute__((noinline)) int visit(zoo::Animal &animal, zoo::Tagged *tagged, zoo::Animal *bird, zoo::Flyer *flyer) {
    struct Note { int page; } note = {animal.weight()};
    auto add = [&](int more) __attribute__((noinline)) {
        stop_here(more); // in lambda
        return note.page + more;
    };
    int sum = add(tagged->id());
    stop_here(sum); // in visit
    return sum + animal.sound() + tagged->id() + bird->sound() + flyer->sound() + pen.first();
}

int main() {
    zoo::Cat cat;
    zoo::Duck duck;
    int sum = visit(cat, &cat, &duck, &duck);
    sum += cat.feed(sum) + cat.feed("fish") + zoo::Cat::count() + zoo::secret + zoo::limit;
    return sum == 0;
}
