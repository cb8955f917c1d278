#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

struct Item {
    std::string name;
    int price;
};

std::atomic<bool> worker_ready;
volatile bool spinning = true;
int sold;
char sign[5] = "open";

int discount(int price) {
    return price / 10; // discounts
}

int tax(int price) {
    return price / 5; // taxes
}

int descend(int depth) {
    if (depth == 0)
        return sold; // bottom
    return descend(depth - 1) + 1;
}

void spin() {
    while (spinning) {
    }
}

int total(const std::vector<Item> &items) {
    int sum = 0;
    for (const Item &item : items) {
        int price = item.price; // prices
        sum += price - discount(price) + tax(price); // adds
        sold++;
    }
    return sum; // returns
}

int main(int argc, char **argv) {
    std::string mode = argc > 1 ? argv[1] : ""; // starts
    std::vector<Item> items = {{"tea", 100}, {"jam", 200}, {"rye", 300}};
    std::vector<int> squares;
    for (int n = 0; n < 1000; n++)
        squares.push_back(n * n);
    int sum = total(items); // totals
    descend(100);
    tax(tax(500)); // nests
    if (mode == "spin") {
        std::thread worker([] {
            worker_ready = true;
            spin();
        });
        while (!worker_ready) {
        }
        std::puts("spinning");
        std::fflush(stdout);
        worker.join();
    } else if (mode == "throw") {
        try {
            throw std::runtime_error("sold out"); // throws
        } catch (const std::exception &) {
        }
    } else if (mode == "crash") {
        std::raise(SIGSEGV);
    } else if (mode == "echo") {
        char line[100] = "nothing\n";
        std::printf("%s|%s|%s", argv[2], std::getenv("GREETING"), std::fgets(line, sizeof line, stdin) ? line : "nothing\n");
        std::fputs("complaint\n", stderr);
    }
    std::printf("sum=%d\n", sum); // prints
    return 7;
}
