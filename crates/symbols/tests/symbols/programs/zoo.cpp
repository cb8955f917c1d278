namespace zoo {
inline namespace v1 {
struct Animal {
    virtual int legs() const { return 0; }
    virtual int eyes() const { return 2; }
    static constexpr int limit = -5;
};
}

class Cat : public virtual Animal {
    int lives = 9;

public:
    struct Collar { int size; } collar;
    int legs() const override { return lives - 5; }
    int feed(int grams) { return grams + lives; }
    int feed(const char *food, unsigned long count) { return *food + count; }
    bool operator<(const Cat &other) const { return lives < other.lives; }
};

template <class T, int N> struct Cage { T animals[N]; };
template <class T> T larger(T a, T b) { return a < b ? b : a; }
enum class Diet : unsigned char { Meat = 200, Plants };

namespace {
int keepers = 3;
}
}

using namespace zoo;
Cage<Cat, 2> cage;
Diet diet;

int main(int argc, char **) {
    Cat cat;
    auto add = [&](int more) { return argc + more; };
    return cat.feed(argc) + cat.feed("fish", 2) + larger(argc, keepers) + larger(1.0, 2.0) + (cat < cat) + add(Animal::limit);
}
