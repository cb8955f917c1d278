/* A small program with a bug, for trying Scry out: it crashes on an item that is not in stock. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct item {
    const char *name;
    int count;
    double price;
    struct item *next;
};

static struct item *add(struct item *stock, const char *name, int count, double price) {
    struct item *item = malloc(sizeof *item);
    *item = (struct item){name, count, price, stock};
    return item;
}

static struct item *find(struct item *stock, const char *name) {
    while (stock && strcmp(stock->name, name) != 0)
        stock = stock->next;
    return stock;
}

static double sell(struct item *stock, const char *name, int count) {
    struct item *item = find(stock, name);
    item->count -= count;
    return count * item->price;
}

int main(void) {
    struct item *stock = add(NULL, "apple", 12, 0.5);
    stock = add(stock, "pear", 7, 0.75);

    const char *orders[] = {"apple", "pear", "plum"};
    double takings = 0;
    for (int i = 0; i < 3; i++)
        takings += sell(stock, orders[i], i + 1);

    printf("took %.2f\n", takings);
    return 0;
}
