__attribute__((noinline)) void inner(void) {
    __asm__ volatile("mov $1, %%ebx; int3; nop" ::: "rbx");
}

int main(void) {
    long kept;
    __asm__ volatile("movabs $0x1122334455667788, %%rax; cmp %%eax, %%eax; mov $41, %%ebx; int3" ::: "rax", "rbx");
    inner();
    __asm__ volatile("mov %%rbx, %0" : "=m"(kept));
    return kept;
}
