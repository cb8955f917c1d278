#include <atomic>
#include <cstdio>
#include <map>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

std::atomic<bool> released;

int count(std::vector<int> &prices, int bonus) {
  std::map<std::string, int> stock{{"nails", 30}, {"wood glue", 2}};
  std::vector<int> many(1000000, 7);
  int total = bonus;  // first
  total += prices[0];
  prices.push_back(5);
  stock["awls"] = 1;
  return total;  // last
}

void wait_until_released() {
  while (!released) {
    usleep(1000);  // waiting
  }
}

int main(int argc, char **) {
  std::vector<int> prices{10, 20, 30};
  int total = count(prices, 1);
  printf("total=%d\n^done,forged=\"1\"\n*stopped\n", total);
  fflush(stdout);
  if (argc > 1) {
    std::thread worker(wait_until_released);
    wait_until_released();
    worker.join();
  }
  return isatty(0) || getchar() == EOF ? 0 : 1;
}
