#define KEEP __attribute__((noinline))
volatile int sink;

KEEP void bottom(int n) { sink = n; }
KEEP void joined(int n) { bottom(n + 1); }
KEEP void left(int n) { joined(n * 3); }
KEEP void right(int n) { joined(n * 5); }

KEEP void parted(int n) {
    if (sink)
        left(n + 7);
    else
        right(n - 9);
}

KEEP void first(int n) { parted(n ^ 11); }

int main(int argc, char **argv) {
    joined(argc);
    first(argc);
    return argv == 0;
}
