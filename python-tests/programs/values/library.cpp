#include "library.h"

struct Secret { int code = 4242; };
struct Gadget : Widget { int teeth = 12; };

int copied = 1;
thread_local int in_library = 5;
static int twin = 200;
thread_local int in_both = 300;
__attribute__((visibility("protected"))) int guarded = 300;

Widget::Widget() : size(3) {}
Widget::~Widget() {}
int Widget::weight() const { return size * 10; }
Secret *make_secret() { return new Secret; }
Widget *make_widget() { return new Gadget; }

int library_work() {
    per_thread() += in_both + guarded;
    return copied + in_library + twin++; // here
}

namespace {
struct Hidden : Widget { double ratio = 2.5; };
}

Widget *make_hidden() {
    tally()++;
    return new Hidden; // tallied
}
