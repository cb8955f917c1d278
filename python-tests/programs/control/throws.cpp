// Exceptions through destructors, overloads, templates, and a call through a thunk.
#include <cstdio>
#include <stdexcept>

volatile int destroyed;
struct Guard {
    ~Guard() { destroyed = destroyed + 1; }
};
struct Overdrawn {};

namespace bank {
struct Account {
    __attribute__((noinline)) void take(int amount) {
        Guard guard;
        if (amount > 0) throw Overdrawn(); // take int
    }
    __attribute__((noinline)) void take(const char *what) {
        if (what) throw std::runtime_error(what); // take text
    }
};
template <typename T> __attribute__((noinline)) T twice(T value) {
    return value + value; // twice
}
} // namespace bank

struct Left { virtual ~Left() {} long pad = 1; };
struct Right { virtual int side() = 0; };
struct Both : Left, Right {
    int side() override {
        return 2 + destroyed; // side
    }
};

__attribute__((noinline)) void middle(bank::Account &account, int amount) {
    Guard guard;
    account.take(amount); // middle call
    std::puts("not reached");
}

int main(int argc, char **) {
    bank::Account account;
    try {
        middle(account, argc); // main call
    } catch (Overdrawn &) { // main catch
        destroyed = destroyed + 100; // main handler
    }
    try {
        try {
            account.take("text");
        } catch (...) {
            throw; // main rethrow
        }
    } catch (std::exception &) {
    }
    Right *volatile right = new Both;
    int side = right->side(); // main thunk
    std::printf("%d %d %.0f\n", side, bank::twice(argc), bank::twice(argc * 1.0));
}
