#include <exception>
#include <stdexcept>

struct Wanted {};
struct Other {
    int code = 3;
};

int main() {
    try {
        std::rethrow_exception(std::make_exception_ptr(Other{}));
    } catch (Other &) {
    }
    try {
        throw Wanted{};
    } catch (Wanted &) {
    }
    throw std::runtime_error("the last");
}
