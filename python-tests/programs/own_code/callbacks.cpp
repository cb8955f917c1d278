// The user's code behind, and between, calls into the standard library.
#include <algorithm>
#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>
#define APART __attribute__((noinline))

volatile int sink;

struct Part {
    ~Part() {
        sink = 1; // destructor
    }
};

APART int by_value(const void *left, const void *right) {
    return *(const int *)left - *(const int *)right; // C compares
}

APART int inner(int n) {
    return n + sink; // inner body
}

APART int helper(int n) {
    return inner(n) * 2; // helper body
}

APART int outer(int a, int b) {
    return a + b + sink; // outer body
}

APART int descend(int n) {
    if (n == 0) abort();
    sink = descend(n - 1);
    return sink;
}

APART void wait_for(std::mutex &held) {
    held.lock(); // waiting
}

APART void crowd() {
    std::mutex held;
    held.lock();
    for (int i = 0; i < 4; i++) std::thread(wait_for, std::ref(held)).detach();
    std::this_thread::sleep_for(std::chrono::hours(1));
}

int main(int argc, char **argv) {
    std::string mode = argc > 1 ? argv[1] : "";
    if (mode == "descend") descend(500);
    if (mode == "crowd") crowd();
    std::vector<int> many(1000000), few{3, 1, 2};
    std::iota(many.rbegin(), many.rend(), 0);
    std::function<int(int)> twice = [](int n) {
        return sink = n * 2; // function body
    };
    auto descending = [](int left, int right) {
        return (sink = left) > right; // lambda compares
    };
    std::map<std::string, int> ages;
    std::shared_ptr<Part> part = std::make_shared<Part>();

    std::sort(many.begin(), many.end()); // long sort
    ages["ada"] = 36; // map
    sink = twice(21); // function call
    std::sort(few.begin(), few.end(), descending); // short sort
    qsort(few.data(), few.size(), sizeof(int), by_value); // qsort
    part.reset(); // reset
    sink = outer(helper(1), few.size()); // nested
    try {
        sink = few.at(7); // throws
    } catch (const std::out_of_range &) { // catches
        sink = 0;
    }
    std::once_flag flag;
    auto first = [] {
        sink = 2; // only once
    };
    std::call_once(flag, first); // call_once
}
