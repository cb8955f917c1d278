// Containers for compiled statements to walk.
#include <array>
#include <cstdio>
#include <map>
#include <numeric>
#include <string>
#include <vector>

int main() {
    std::vector<int> numbers(100000);
    std::iota(numbers.begin(), numbers.end(), 0);
    std::string text(1000, 'a');
    std::array<double, 3> halves{0.5, 1.5, 2.5};
    std::map<int, int> squares{{0, 0}, {1, 1}, {2, 4}};
    std::printf("%d %c %g %zu\n", numbers[99999], text[999], halves[0], squares.size()); // ready
}
