// The program behind the examples of docs/library-views.md.
#include <map>
#include <string>
#include <vector>

std::map<std::string, int> ages{{"ann", 31}, {"bo", 45}};

void shelve(const std::string &title) {}

// Leaves falling numbers where the next function's variables will be.
void litter() {
    volatile long junk[64];
    for (int i = 0; i < 64; i++)
        junk[i] = 0x100000 - 0x100 * i;
}

void stock() {
    std::vector<std::string> names{"ash", "birch", "cedar"};
    shelve(names[0]);
}

int main() {
    litter();
    stock();
}
