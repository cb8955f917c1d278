// Throws from one place several times, and with an argument once more, with nothing to catch it.
volatile int cleaned;

struct Guard {
    ~Guard() { cleaned = cleaned + 1; }
};

__attribute__((noinline)) void refuse(int code) {
    Guard guard;
    throw code; // throws
}

int main(int argc, char **) {
    int sum = 0;
    for (int round = 1; round <= 3; round++) {
        try {
            refuse(round); // calls refuse
        } catch (int code) {
            sum += code; // handles
        }
    }
    if (argc > 1)
        refuse(sum); // nothing catches
    return sum;
}
