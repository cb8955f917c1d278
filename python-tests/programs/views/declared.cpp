// Nothing here needs the members of std::string, so clang only declares it.
#include <string>
#include <vector>

int measure(const std::string &text, std::vector<std::string> &names) {
  return &text != &names[0];
}

int main() {
  std::vector<std::string> names{"x", "y"};
  return measure("described nowhere", names);
}
