// A container whose elements a dump of the stack alone lacks.
#include <vector>

int main() {
    std::vector<int> numbers = {1, 2, 3};
    __builtin_trap();
}
