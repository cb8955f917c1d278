// Classes that travel as their bytes, and classes that must travel by address.
#include <cstdio>
#include <exception>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <utility>

#define KEEP __attribute__((noinline, used))

int alive;
struct Counted {
    int id;
    Counted *self = this;
    KEEP Counted(int id) : id(id) { alive++; }
    KEEP Counted(const Counted &other) : id(other.id + 100) { alive++; }
    KEEP ~Counted() { alive--; }
};
struct Empty {};
struct Base { float a; };
struct Derived : Empty, Base { int b; };
struct Defaulted { long a; Defaulted(long a) : a(a) {} Defaulted(const Defaulted &) = default; };
struct Destructs { int a; ~Destructs() { asm volatile(""); } };
struct Holds { Destructs inner; };

KEEP int take(Empty, int a, Derived derived, Defaulted last) { return a + derived.a + derived.b + last.a; }
KEEP int consume(Counted counted) { return counted.self == &counted ? counted.id++ : -1; }
KEEP Counted make(int id) { return Counted(id); }
KEEP Holds hold(int a) { return {{a}}; }
KEEP std::pair<int, double> couple(int a) { return {a, a / 2.0}; }
KEEP std::string greet(const std::string &name) { return "hi " + name; }
KEEP int grow(std::string text) { return text.append(100, 'x').size(); }
KEEP int own(std::unique_ptr<int> pointer) { return *pointer; }

std::mutex lock;
KEEP int throws(int code) {
    std::lock_guard<std::mutex> guard(lock);
    Counted local(code);
    if (code) throw std::out_of_range("too far");
    return 0;
}
KEEP int rethrows() {
    try { return throws(1); } catch (const std::exception &) { throw; }
}
KEEP int catches() {
    try { return throws(1); } catch (const std::exception &) { return 42; }
}

Empty empty;
Derived derived{{}, {2.0f}, 30};
Defaulted defaulted(400);
Counted counted(7);
std::string name = "Ada";
std::unique_ptr<int> owned(new int(5));

KEEP void ready() { asm volatile(""); }
volatile int three = 3;

int main() {
    try {
        ready();
    } catch (...) {
        std::puts("the program caught it");
    }
    int sum = hold(three).inner.a;
    sum += couple(three).first;
    sum += greet(name).size();
    bool clean = !std::uncaught_exceptions() && !std::current_exception();
    std::printf("sum=%d free=%d clean=%d id=%d owned=%d\n", sum, lock.try_lock(), clean, counted.id, *owned);
}
