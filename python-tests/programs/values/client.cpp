// Uses types and variables that another module defines, and C++17's ways of naming things.
#include "library.h"

static int twin = 100;
struct Button : Widget { int clicks = 9; };
struct Pair { int first, second; };
inline constexpr int limits[2] = {6, 7};

struct Meter {
    int reading = 50;
    int read(int extra) {
        auto outer = [*this, extra](auto step) {
            auto inner = [&] {
                return reading + extra + step; // nested
            };
            return inner();
        };
        reading = 0;
        return outer(1);
    }
};

namespace {
struct Hidden : Widget { int across = 1, down = 2; };
enum Colour { RED = 10, BLUE, BUSY };
struct Private {
    int unit() { return 1; }
};
}

static int scaled(int) { return 100; }
int neighbour();
int guarded = 100;
thread_local int in_both = 100;
// glibc has private constants of this name.
extern "C" int one() { return 1; }

int main() {
    tally() = 41;
    per_thread() = 50;
    Colour colour = RED;
    Private object;
    scaled(colour + object.unit() + neighbour());
    Widget *mine = new Hidden, *theirs = make_hidden();
    Secret *secret = make_secret();
    Widget *widget = make_widget();
    Button button;
    Widget row[2];
    auto [left, right] = Pair{1, 2};
    copied = 77;
    in_library = 6;
    int total = library_work() + twin++ + Meter().read(20) + limits[left];
    return total + right + !secret + widget->size + button.clicks == 0; // here
}
