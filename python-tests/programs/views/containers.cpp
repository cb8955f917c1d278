// Prints, for each expression, what the debugger should print for it.
#include <array>
#include <atomic>
#include <bitset>
#include <cstdio>
#include <deque>
#include <forward_list>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <queue>
#include <set>
#include <span>
#include <stack>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <variant>
#include <vector>

using std::string;

struct Point { int x, y; };
struct alignas(32) Wide { char tag; };
struct Row : std::vector<int> {};
struct Unsized : std::vector<int> { int size() const { return -1; } };
struct Caseless {
  bool operator()(const string &a, const string &b) const { return (a[0] | 32) < (b[0] | 32); }
};
struct Counting {
  long calls = 0;
  void operator()(int *p) { calls++; delete p; }
};

string text(bool b) { return b ? "true" : "false"; }
string text(char c) { return std::to_string(c) + " '" + c + "'"; }
string text(const string &s) { return '"' + s + '"'; }
string text(std::string_view s) { return text(string(s)); }
string text(std::integral auto n) { return std::to_string(n); }
string text(Point p) { return "{x = " + text(p.x) + ", y = " + text(p.y) + "}"; }
string text(Wide w) { return "{tag = " + text(w.tag) + "}"; }
template <class K, class V> string text(const std::pair<const K, V> &p) { return "[" + text(p.first) + "] = " + text(p.second); }

template <class C> string braces(const C &c) {
  string all;
  int shown = 0;
  for (const typename C::value_type &each : c) {
    if (shown == 200) return "{" + all + "...}";
    all += (shown++ ? ", " : "") + text(each);
  }
  return "{" + all + "}";
}
template <class C> string counted(const string &name, const C &c) {
  long n = std::distance(c.begin(), c.end());
  return "std::" + name + " with " + text(n) + (n == 1 ? " element" : " elements") + (n ? " = " + braces(c) : "");
}
template <class T> string text(const std::vector<T> &v) {
  return "std::vector of length " + text(v.size()) + ", capacity " + text(v.capacity()) + (v.empty() ? "" : " = " + braces(v));
}
string address(const void *p) {
  char buffer[32];
  snprintf(buffer, sizeof buffer, "0x%lx", (unsigned long)p);
  return buffer;
}

#define SHOWS(expression, shown) printf("want %s => %s\n", #expression, string(shown).c_str())
#define SAME(...) printf("want %s => %s\n", #__VA_ARGS__, text(__VA_ARGS__).c_str())

int add(int a, int b) { return a + b; }

int main() {
  string none, word = "cedar", sentence = "a string that is too long to be kept inline", twin = word;
  string zeros("a\0b", 3);
  std::wstring wide = L"wide é";
  std::u16string utf16 = u"sixteen bits to each of its units";
  std::string_view view = std::string_view(sentence).substr(2, 6);
  const string &alias = word;
  const char *plain = "cedar";
  SAME(none); SAME(word); SAME(sentence); SAME(view); SAME(none.empty()); SAME(word.size());
  SAME(sentence.length()); SAME(word[1]); SAME(sentence.back()); SAME(view.front()); SAME(alias.at(4));
  SAME(word == "cedar"); SAME(word == "ceda"); SAME("cedars" != word); SAME(word < sentence); SAME(word == twin);
  SAME(word == plain); SAME(view == "string"); SAME(alias >= twin); SAME(zeros == "a"); SAME(zeros.size());
  SAME(sentence.starts_with("a str")); SAME(word.ends_with('r')); SAME(word.c_str()[2]); SAME(wide.size());
  SHOWS(zeros, "\"a\\000b\""); SHOWS(wide, "L\"wide é\""); SHOWS(utf16, "u\"sixteen bits to each of its units\"");

  std::vector<int> empty, numbers{3, 1, 4, 1, 5}, copy = numbers, million;
  numbers.reserve(9);
  for (int i = 0; i < 1000000; i++) million.push_back(i * 7);
  std::vector<string> words{"one", sentence};
  std::vector<std::vector<int>> grid{{1, 2}, {}, {3}};
  std::vector<Point> points{{1, 2}, {3, 4}};
  std::vector<bool> flags;
  for (int i = 0; i < 70; i++) flags.push_back(i % 3 == 0);
  std::array<int, 3> three{7, 8, 9};
  std::array<int, 0> zero{};
  std::span<int> middle = std::span(numbers).subspan(1, 3);
  std::span<int, 3> fixed = three;
  std::bitset<4> bits(0b0110);
  Row row;
  row.push_back(42);
  Unsized unsized;
  SAME(empty); SAME(numbers); SAME(million); SAME(words); SAME(points); SAME(grid[2]); SAME(grid[0][1]);
  SAME(numbers[2] + numbers.at(0)); SAME(numbers.size()); SAME(numbers.capacity()); SAME(empty.empty());
  SAME(million[999999]); SAME(million.back()); SAME(words[1].size()); SAME(words.front() == "one");
  SAME(points[1].y); SAME(numbers == copy); SAME(numbers == million); SAME(*numbers.begin()); SAME(numbers.data()[4]);
  SAME(bool(flags[69])); SAME(bool(flags[68])); SAME(flags.size()); SAME(three[2]); SAME(three.size()); SAME(zero.empty());
  SAME(middle[1]); SAME(fixed.back()); SAME(bits.test(1)); SAME(row[0]); SAME(row.size());
  SHOWS(flags, "std::vector<bool> of length 70 = " + braces(flags)); SHOWS(three, braces(three));
  SHOWS(middle, "std::span of length 3 = " + braces(middle)); SHOWS(fixed, "std::span of length 3 = " + braces(fixed));
  SHOWS(bits, "std::bitset of length 4 = {false, true, true, false}"); SHOWS(zero, "{}");

  std::deque<int> no_deque, deque;
  for (int i = 0; i < 1500; i++) deque.push_back(i), deque.push_front(-i);
  std::list<string> no_list, list{"x", "y", "z"};
  std::list<Wide> aligned{{'a'}, {'b'}};
  std::forward_list<short> no_forward, forward{5, 6, 7};
  std::stack<int> stack({1, 2, 3});
  std::queue<int> queue({1, 2, 3});
  std::priority_queue<int> heap;
  heap.push(9);
  SHOWS(no_deque, counted("deque", no_deque)); SHOWS(deque, counted("deque", deque));
  SHOWS(no_list, counted("list", no_list)); SHOWS(list, counted("list", list)); SHOWS(aligned, counted("list", aligned));
  SHOWS(no_forward, counted("forward_list", no_forward)); SHOWS(forward, counted("forward_list", forward));
  SHOWS(stack, "std::stack wrapping: std::deque with 3 elements = {1, 2, 3}");
  SHOWS(heap, "std::priority_queue wrapping: std::vector of length 1, capacity 1 = {9}");
  SAME(deque[2345]); SAME(deque.back()); SAME(deque.size()); SAME(list.back()); SAME(list.size()); SAME(forward.front());
  SAME(no_forward.empty()); SAME(stack.top()); SAME(queue.front()); SAME(queue.back()); SAME(heap.top());

  std::map<int, int> no_map, table;
  for (int i = 0; i < 100000; i++) table[i - 50] = i * 11;
  std::map<string, std::vector<int>> index{{"k", {1, 2}}, {sentence, {3}}};
  std::map<char, Wide> letters{{'a', {'A'}}, {'b', {'B'}}};
  std::map<int, int, std::greater<>> descending{{1, 10}, {2, 20}, {3, 30}};
  std::map<string, int, Caseless> caseless{{"a", 1}};
  std::multimap<int, string> multi{{1, "a"}, {1, "b"}, {2, "c"}};
  std::set<int> set{5, -2, 9};
  std::multiset<short> repeats{1, 1, 2};
  std::unordered_map<string, int> no_hash, ages{{"ann", 31}, {"bo", 45}, {sentence, 1}};
  std::unordered_set<long> seen{10, 20, 30};
  std::unordered_multimap<int, int> pairs{{1, 2}, {1, 3}};
  SHOWS(no_map, counted("map", no_map)); SHOWS(table, counted("map", table)); SHOWS(letters, counted("map", letters));
  SHOWS(multi, counted("multimap", multi)); SHOWS(set, counted("set", set)); SHOWS(repeats, counted("multiset", repeats));
  SHOWS(no_hash, counted("unordered_map", no_hash)); SHOWS(ages, counted("unordered_map", ages));
  SHOWS(seen, counted("unordered_set", seen)); SHOWS(pairs, counted("unordered_multimap", pairs));
  SAME(table[99000]); SAME(table.at(-50)); SAME(table.size()); SAME(table.count(100000)); SAME(table.contains(7));
  SAME(index["k"][1]); SAME(index[sentence].size()); SAME(letters['b'].tag); SAME(descending[1]); SAME(caseless["a"]);
  SAME(multi.count(1)); SAME(repeats.count(1)); SAME(set.contains(9)); SAME(set.contains(4)); SAME(no_map.empty());
  SAME(ages["bo"]); SAME(ages.count("b")); SAME(ages.at(sentence)); SAME(seen.contains(20)); SAME(pairs.count(1));

  auto in_vector = points.begin() + 1;
  auto in_list = std::next(list.begin());
  auto in_map = table.find(3);
  auto past = list.end();
  auto no_key = ages.find("cy");
  auto in_set = set.begin();
  auto in_hash = ages.find("ann");
  auto in_deque = deque.begin() + 7;
  SAME(in_vector->x); SAME(*in_list); SAME(in_map->second); SAME(*in_set); SAME(in_hash->first); SAME(*in_deque);

  SAME(table.find(3) == in_map); SAME(table.find(-99) != table.end()); SAME(table.find(8)->second); SAME(*set.begin());
  SAME(in_list != list.end()); SAME(past == list.end()); SAME(no_key == ages.end()); SAME(ages.find("bo")->first);
  SAME(no_map.begin() == no_map.end()); SAME(in_vector + 1 == points.end()); SAME(sentence.find("is")); SAME(word.find('z'));

  std::pair<int, string> pair{1, "one"};
  std::tuple<int, string, char> tuple{1, "two", '3'};
  std::optional<Point> nothing, something{{5, 6}};
  std::variant<int, Point, string> variant = Point{7, 8};
  std::unique_ptr<Point> null, unique(new Point{1, 2});
  std::unique_ptr<int[]> block(new int[2]{11, 12});
  std::unique_ptr<int, Counting> custom(new int(13));
  auto shared = std::make_shared<std::vector<int>>(numbers), second = shared;
  std::shared_ptr<int> unowned;
  std::weak_ptr<std::vector<int>> weak = shared;
  std::weak_ptr<int> expired = std::make_shared<int>(1);
  std::atomic<int> counter{17};
  std::atomic<bool> ready{true};
  std::function<int(int, int)> no_function, pointer = add, lambda = [](int a, int) { return a; };
  SHOWS(pair, "{first = 1, second = \"one\"}"); SHOWS(tuple, "std::tuple containing = {[0] = 1, [1] = \"two\", [2] = 51 '3'}");
  SHOWS(nothing, "std::optional<Point> [no contained value]");
  SHOWS(something, "std::optional<Point> = {[contained value] = " + text(*something) + "}");
  SHOWS(variant, "std::variant<int, Point, …> [index 1] = " + text(std::get<1>(variant)));
  SHOWS(unique, "std::unique_ptr<Point> = {get() = " + address(unique.get()) + "}");
  SHOWS(shared, "std::shared_ptr<…> (use count 2, weak count 1) = {get() = " + address(shared.get()) + "}");
  SHOWS(unowned, "std::shared_ptr<int> (empty) = {get() = 0x0}");
  SHOWS(expired, "std::weak_ptr<int> (expired, weak count 1) = {get() = …}");
  SHOWS(counter, "std::atomic<int> = 17"); SHOWS(no_function, "std::function (empty)");
  SHOWS(pointer, "std::function = {target = " + address((void *)add) + " <add(int, int)>}");
  SHOWS(lambda, "std::function holding main::…");
  SAME(pair.second); SAME(std::get<1>(tuple)); SAME(std::get<1>(variant).y); SAME(variant.index()); SAME(*something);
  SAME(something->y); SAME(nothing.has_value()); SAME(!nothing); SAME(something.value().x); SAME(*unique); SAME(unique->y);
  SAME(unique.get()->x); SAME(null == nullptr); SAME(!unique); SAME(block[1]); SAME(*custom); SAME((*shared)[2]);
  SAME(shared->size()); SAME(shared == second); SAME(shared.use_count()); SAME(weak.expired()); SAME(expired.expired());
  SAME(counter + 1); SAME(counter.load()); SAME(ready && counter > 16); SAME(!no_function); SAME(pointer ? 1 : 2);

  fflush(stdout);
  int total = unsized.size();  // ready
  printf("after: %d %d %zu %d\n", numbers[1], ages["bo"], ages.size(), int(flags[1]));
  return total + 1;
}
