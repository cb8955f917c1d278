/* Calls, data in flash and in RAM, and pointers to a device. */
#include "board.h"

struct port {
    volatile uint8_t data, status;
    volatile uint16_t divisor;
    volatile struct {
        uint32_t enabled : 1, mode : 2, : 5, level : 8;
    } control;
};

#ifdef __arm__
#define PORT ((struct port *)0x40020000)
#else
#define PORT ((struct port *)0x10020000)
#endif

int counter = 7;
/* It spans several flash blocks, and holds every byte that a packet must escape. */
const char table[3000] = {'#', '$', '}', '*', [1500] = '}', [2999] = 42};

OPAQUE int leaf(int n) {
    sink = n; // leaf
    return n + table[sink];
}

OPAQUE int middle(int n) {
    int first = leaf(n); // first call
    sink = first;        // after first call
    return first + leaf(n + 1);
}

OPAQUE void spin(int turns) {
    while (turns--)
        sink++;
}

OPAQUE void send(volatile uint8_t *data, struct port *port, const char *text) {
    sink = (data == &port->data) + text[0]; // send
}

void longjmp(void *, int);
OPAQUE void longjmp(void *place, int value) { sink = value + !place; }

/* A linker that collects garbage drops these, and leaves their descriptions at address 0. */
int unused[4];
int never_called(int n) {
    static int calls;
    return leaf(n) * leaf(unused[n]) + middle(calls++) - middle(unused[n + 1]) * leaf(calls);
}

int main(void) {
    counter += middle(4); // call middle
    spin(100);            // call spin
    char text[] = "hi";   // after spin
    send(&PORT->data, PORT, text);
    if (scene)
        longjmp(0, scene);
    return counter;
}
