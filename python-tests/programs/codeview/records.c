/* C's kinds of data and scope, with no library beneath. */
typedef unsigned long long count_t;
enum colour { RED, GREEN = 5, BLUE = -2 };
typedef struct { short x, y; } point;
struct flags { unsigned low : 3; int middle : 5; unsigned long long wide : 40; };
struct node {
    struct node *next;
    const char *name;
    union { int whole; struct { unsigned char first, second; }; };
    point corners[2];
    double weight;
};
struct pair { long long left, right; };
struct hidden;

struct flags bits = {5, -7, 1ULL << 39};
struct node tail = {0, "tail", {258}, {{1, 2}, {3, 4}}, 0.5};
struct node head = {&tail, "head", {7}, {{5, 6}, {7, 8}}, 2.25};
int grid[2][3] = {{1, 2, 3}, {4, 5, 6}};
enum colour shade = BLUE;
static volatile count_t total = 40;
const float ratio = 1.5f;
_Bool ready = 1;
struct hidden *opaque;
_Thread_local int visits = 11;
volatile int sink;

__attribute__((noinline)) void stop_here(int value) {
    sink = value;
}

static inline int square(int side) {
    int area = side * side;
    stop_here(area); /* in square */
    return area + side;
}

static inline int sum_of_squares(int a, int b) {
    int first = square(a);
    return first + square(b);
}

__attribute__((noinline)) long long split(long long seed, double scale) {
    struct pair halves = {seed + sink, seed * 3 + sink};
    stop_here(1); /* in split */
    sink = halves.left;
    stop_here(2);
    return halves.right * scale;
}

__attribute__((noinline)) int aligned(int seed) {
    _Alignas(64) int block[2] = {seed, seed + 1};
    __asm__ volatile("" : : "r"(block) : "memory");
    stop_here(block[1]); /* in aligned */
    return block[0];
}

__attribute__((noinline)) int walk(struct node *list, struct pair limits, int depth) {
    static int calls = 100;
    int sum = depth;
    calls++;
    for (struct node *at = list; at; at = at->next) {
        int sum = at->whole + calls;
        stop_here(sum); /* in loop */
        total += sum;
    }
    sum += sum_of_squares(depth + sink, limits.right);
    return sum + visits++;
}

int (*handler)(int) = aligned;

int main(void) {
    struct pair limits = {sink + 2, sink + 9};
    int result = walk(&head, limits, sink + 3);
    result += split(result, sink + 0.5);
    result += handler(result);
    return result == 0;
}
