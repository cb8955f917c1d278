/* Rust seeds its hash tables from this library, which Wine 8 lacks. A fixed seed keeps their order fixed. */
__declspec(dllexport) int ProcessPrng(unsigned char *bytes, unsigned long long count) {
    while (count--)
        bytes[count] = 7;
    return 1;
}
