// Throws, or crashes, in the way that its argument names.
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>
#define APART __attribute__((noinline))

struct Tag {
    virtual ~Tag() {}
    long number = 1;
};

struct Late : Tag, virtual std::runtime_error {
    Late() : std::runtime_error("the train\nis late") {}
};

struct Own : std::exception {
    const char *what() const noexcept override { return "its own words"; }
};

struct Code {
    int number;
};

struct Account {
    long balance;
    std::unique_ptr<Account> heir;

    APART long total() const {
        return balance;
    }
};

APART void fail(const std::string &how) {
    if (how == "late") throw Late(); // late
    if (how == "own") throw Own();
    Code code{42};
    if (how == "code") throw code;
    if (how == "range") std::vector<int>(how.size()).at(9); // range
}

APART long inherit(const Account &account) {
    return account.heir->balance;
}

APART void promise(const std::string &how) noexcept {
    fail(how);
}

APART long first_of(const std::vector<long> &items) {
    long *unused = nullptr;
    return items[0] + (unused != nullptr);
}

int main(int argc, char **argv) {
    std::string how = argv[argc - 1];
    Account account{5, nullptr}, *volatile nobody = nullptr;
    if (how == "this") return nobody->total();
    if (how == "smart") return inherit(account);
    if (how == "empty") return first_of({});
    if (how == "reference") return first_of(*(std::vector<long> *)nobody);
    try {
        if (how == "noexcept") promise("late");
        if (how == "unjoined" || how == "handling") fail("late");
    } catch (...) {
        if (how == "handling") std::terminate();
        std::thread forgotten([] {});
    }
    if (how == "kept") std::rethrow_exception(std::make_exception_ptr(std::logic_error("kept for later")));
    fail(how);
}
