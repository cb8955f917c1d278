// Lets a program do without the C library.
#define KEEP __attribute__((noinline))

int main(void);

#if !__STDC_HOSTED__
void _start(void) {
    main();
    __builtin_trap();
}
#endif
