// gcc gives `row` a place on the stack from the first instruction on, though it arrives in registers.
struct row { int cells[3]; };
volatile int sink;

__attribute__((noipa)) int pick(struct row row, int index) { return row.cells[index]; }

int main(void) {
    for (int i = 0; i < 10; i++) sink = pick((struct row){{i, i + 1, i + 2}}, 1);
}
