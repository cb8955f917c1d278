// Containers that were never constructed, and some whose links have been damaged.
#include <cstring>
#include <deque>
#include <forward_list>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unistd.h>
#include <unordered_map>
#include <variant>
#include <vector>

struct All {
  std::string string;
  std::vector<int> vector;
  std::vector<bool> bits;
  std::deque<int> deque;
  std::list<int> list;
  std::forward_list<int> forward;
  std::map<int, int> map;
  std::unordered_map<int, int> hash;
  std::shared_ptr<int> shared;
  std::optional<int> optional;
  std::variant<int, long> variant;
};

All *filled(int byte) { return static_cast<All *>(memset(operator new(sizeof(All)), byte, sizeof(All))); }

int main() {
  All *garbage = filled(0xab), *zeroed = filled(0), *noise = filled(0), *damaged = new All;
  unsigned long state = 1;
  for (size_t i = 0; i < sizeof(All) / sizeof state; i++) {
    state = state * 6364136223846793005 + 1442695040888963407;
    reinterpret_cast<unsigned long *>(noise)[i] = reinterpret_cast<unsigned long>(noise) + (state >> 59) * 8;
  }
  for (int i = 0; i < 5; i++) damaged->forward.push_front(i), damaged->list.push_back(i);
  // A singly linked node is its link and then its value. A doubly linked one has two links.
  auto node = [](int &value, int links) { return reinterpret_cast<void **>(&value) - links; };
  *node(*std::next(damaged->forward.begin(), 4), 1) = node(damaged->forward.front(), 1);
  memset(node(*std::next(damaged->list.begin(), 2), 2), 0x11, 2 * sizeof(void *));
  _exit(!garbage || !zeroed);  // ready
}
