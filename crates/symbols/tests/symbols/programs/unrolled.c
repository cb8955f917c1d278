volatile int sink;

#define BUMP(by) do { sink += by; if (sink > 9) sink = 0; } while (0)

int main(void) {
    for (int round = 0; round < 3; round++)
        sink += round; // the body
    BUMP(2); // the macro
    return sink;
}
