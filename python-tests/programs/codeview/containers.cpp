// The standard library's containers, whose views need template arguments that CodeView has only as text.
#include <array>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <variant>
#include <vector>

namespace {
struct Item { int id; const char *label; };
}
struct alignas(32) Lanes { double values[4]; };
struct Shape { virtual ~Shape() = default; virtual int sides() const { return 0; } };
struct Square : Shape { int length = 4; int sides() const override { return length; } };

__attribute__((noinline)) void keep(const void *object) { __asm__ volatile("" : : "r"(object) : "memory"); }

int main() {
    struct Note { short page; };
    std::string text = "a text that is too long to be kept inside";
    std::vector<int> numbers = {1, 2, 3};
    std::vector<bool> truths = {true, false, true};
    std::vector<Item> items = {{1, "one"}};
    std::vector<Note> notes = {{12}};
    std::vector<const char *> labels = {"x", "y"};
    std::array<unsigned long long, 2> wide = {1ULL << 40, 2};
    std::map<std::string, std::vector<double>> table = {{"a", {0.5}}, {"b", {}}};
    std::unordered_map<int, char> hashed = {{7, 'z'}};
    std::set<long> sorted = {3, -1};
    std::list<short> chain = {4, 5};
    std::list<Lanes> padded = {{{1, 2, 3, 4}}};
    std::unordered_map<int, Lanes> spaced = {{5, {{6, 7, 8, 9}}}};
    std::deque<int> queue = {6, 7};
    std::tuple<int, char, std::string> triple = {1, 'b', "c"};
    std::optional<float> maybe = 1.5f;
    std::variant<int, std::string> either = "text";
    std::unique_ptr<Shape> owned = std::make_unique<Square>();
    std::shared_ptr<int> shared = std::make_shared<int>(9);
    const void *all[] = {&text, &numbers, &truths, &items, &notes, &labels, &wide, &table, &hashed,
                         &sorted, &chain, &padded, &spaced,
                         &queue, &triple, &maybe, &either, &owned, &shared};
    keep(all);
    return owned->sides() != 4;
}
