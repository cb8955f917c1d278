// The program behind the examples of docs/calls-and-jit.md.
#include <stdio.h>
#include <stdlib.h>

struct point { double x, y; };
struct node { struct node *next; } *head;
struct point shapes[] = {{3, 4}};
int cells[1000];
long count = 1000;

double area(struct point *corner) { return corner->x * corner->y; }

struct point scale(struct point p, double by) { return (struct point){p.x * by, p.y * by}; }

void insert(struct node *node) {
    node->next = head;
    head = node;
}

int main(void) {
    for (int i = 0; i < count; i++)
        cells[i] = count - i;
    insert(malloc(sizeof *head));
}
