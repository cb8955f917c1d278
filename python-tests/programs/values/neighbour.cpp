// A second unit of the client, whose private names are those of the first.
namespace {
enum Colour { BLUE = 20, RED };
struct Private {
    long wide[2] = {};
    int unit() { return 2; }
};
}

static int scaled(long) { return 200; }
static int BUSY = 9;

int neighbour() {
    Colour colour = RED;
    Private object;
    return colour + object.unit() + scaled(1) + BUSY++; // here
}
