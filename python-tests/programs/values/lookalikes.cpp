// Values that look equal, small or simple, and are not. The program prints what the compiler makes of each.
#include <cstdio>
#include <unordered_map>
#include <unordered_set>
#include <variant>

#define SAYS(expression) std::printf("%s => %s\n", #expression, (expression) ? "true" : "false")

namespace operators {
struct Counted {
    int count;
};
int twice(Counted counted) { return 2 * counted.count; }
} // namespace operators

struct Root {
    int id;
};
struct Left : Root {
    int own;
};
struct Right : Root {};
struct Both : Left, Right {};
union Either {
    int whole;
    char part;
};

int main() {
    struct {
        unsigned long narrow : 3;
    } bits = {1};
    std::variant<int, long> as_int = 1, as_long = 1L, again = 1;
    std::unordered_multiset<int> ones = {1, 1, 2}, twos = {1, 2, 2}, shuffled = {2, 1, 1};
    std::unordered_multimap<int, int> same = {{1, 1}, {1, 1}}, mixed = {{1, 1}, {1, 2}};
    _Complex double imaginary = 0;
    __imag__ imaginary = 1;
    operators::Counted counted = {4};
    Left left = {{1}, 2};
    Both both = {};
    Either either = {1};
    SAYS(bits.narrow - 2 < 0);
    SAYS(as_int == as_long);
    SAYS(as_int == again);
    SAYS(ones == twos);
    SAYS(ones == shuffled);
    SAYS(same == mixed);
    SAYS((bool)imaginary);
    SAYS(!imaginary);
    SAYS(twice(counted) == 8);
    SAYS(counted.operators::Counted::count == 4);
    std::fflush(stdout);
    return left.own + both.own + either.whole - 3; // here
}
