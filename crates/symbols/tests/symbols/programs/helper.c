struct opaque {
    long secret;
} hidden;

int dropped_data = 1;

int dropped(int value) {
    __asm__ volatile(".fill 20000, 1, 0x90"); // in dropped
    return value;
}

__attribute__((noinline, used)) int helper(int value) {
    __asm__ volatile("" : "+r"(value));
    return value + 1; // in helper
}
