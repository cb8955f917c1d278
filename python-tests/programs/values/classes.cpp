// Classes, namespaces, overloads and lambdas.
#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace geometry {
enum class Unit : char { Metre, Foot };
enum Side { Left, Right };
int scale = 10;
struct Vector {
    int x, y;
    Vector operator+(const Vector &other) const { return {x + other.x, y + other.y}; }
    int operator[](int index) const { return index ? y : x; }
    explicit operator bool() const { return x || y; }
};
bool operator==(const Vector &a, const Vector &b) { return a.x == b.x && a.y == b.y; }
int norm(const Vector &v) { return v.x * v.x + v.y * v.y; }
namespace detail { int depth = 2; }
} // namespace geometry
namespace { int hidden = 17; }
namespace imported { int brought = 23; }
namespace geo = geometry;
namespace relay { using namespace geometry::detail; }
using namespace imported;
int scale = 1;

struct Base {
    int id = 1;
    virtual int kind() const { return 10; }
    int plain() { return id; }
    virtual ~Base() {}
};
struct Left : virtual Base { int left = 2; };
struct Right : virtual Base { int right = 3; };
struct Diamond : Left, Right {
    int own = 4;
    int kind() const override {
        return 20 + own; // in override
    }
};
struct First { int same = 5; };
struct Second { int same = 6; };
struct Both : First, Second {};
struct Empty {};
struct Whole { int half(int n) { return n / 2; } };
struct Exact : First, Whole { using Whole::half; double half(double n) { return n / 2; } };
template <int N> int constant() { return N; }

class Counter {
    int count = 8;

  public:
    enum Limit { Most = 99 };
    static int instances;
    static const int version = 3;
    static int total() { return instances * 2; }
    int get() const { return count; }
    int add(int more) { return count += more; }
    int never_used() { return 0; }
    int with_lambda(int extra) {
        int outside = 1000;
        auto sum = [this, extra, &outside](int more) {
            return count + extra + outside + more; // in lambda
        };
        return sum(1);
    }
};
int Counter::instances = 21;

template <class T, int Size = 1> struct Box {
    T content;
    T get() {
        return content; // in template
    }
};
template <class T> T larger(T a, T b) { return a > b ? a : b; }
struct Handle {
    geometry::Vector *target;
    geometry::Vector *operator->() const { return target; }
    geometry::Vector &operator*() const { return *target; }
};

int pick(int) { return 1; }
int pick(long) { return 2; }
int pick(double) { return 3; }
int pick(const char *) { return 4; }
int pick(Base *) { return 5; }
int pick(Left *) { return 6; }
int pick(const geometry::Vector &) { return 7; }
int pick(int, int) { return 8; }
struct Range { int low, high; Range(int high) : low(0), high(high) {} Range(int low, int high) : low(low), high(high) {} };
int width(const Range &range) { return range.high - range.low; }
int length(const std::string &text) { return text.size(); }
void bump(int &n) { n++; }

int main() {
    geometry::Vector a{3, 4}, b{1, 1}, &alias = a;
    geometry::Unit unit = geometry::Unit::Foot;
    geo::Side side = geometry::Right;
    Diamond diamond;
    Right *right = &diamond, *no_right = nullptr;
    Base *base = &diamond, &base_reference = diamond;
    Both both;
    Empty empty;
    Exact exact;
    std::vector<size_t> sizes{11, 22};
    void *untyped = &sizes;
    auto backwards = sizes.rbegin();
    std::map<int, int> squares{{2, 4}, {3, 9}};
    auto inside = squares.begin(), past = squares.end();
    Counter counter;
    Box<int> box{31};
    Box<Box<char>> nested{{'n'}};
    Handle handle{&a};
    int number = 5, &reference = number;
    int geometry::Vector::*field = &geometry::Vector::y, geometry::Vector::*no_field = nullptr;
    int (Base::*virtual_method)() const = &Base::kind;
    int (Counter::*method)(int) = &Counter::add;
    auto adder = [number](int more) { return number + more; };
    auto one = [] { return 1; }; auto two = [] { return 2; };
    std::runtime_error failure("boom");
    std::exception &caught = failure;
    int used = (a + b)[0] + bool(a) + (a == b) + base->plain() + base->kind() + Counter::total() + counter.get() + box.get() +
               larger(1, 2) + larger(1.0, 2.0) + handle->x + (*handle).y + adder(one() + two()) + hidden + Counter::Most;
    used += width(3) + width({1, 2}) + length("abc") + exact.half(1) + exact.half(1.0);
    used += constant<1>() + constant<2>();
    used += counter.with_lambda(50); // here
    std::printf("number=%d count=%d a=%d,%d\n", number, counter.get(), a.x, a.y);
    return used == 0;
}
