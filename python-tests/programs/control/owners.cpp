// A container that moves its elements, and a thread-local that two threads change.
#include <thread>
#include <vector>

std::vector<int> numbers;
thread_local int mine;

void other() {
    mine = 5;
}

int main() {
    numbers = {7, 2, 3};
    numbers.reserve(100); // reserve
    std::thread(other).join();
    mine = 9;
}
