// Expressions whose meaning depends on more than the names in them. The program prints what each one is.
#include <cstdio>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#define SHOW(...) std::printf("%s => %d\n", #__VA_ARGS__, (int)(__VA_ARGS__))

enum Day { MONDAY, SUNDAY = 6 };
int operator+(Day day, int days) { return ((int)day + days) % 7; }
int operator-(Day day) { return 100 + (int)day; }
namespace cards {
enum class Suit { CLUBS, SPADES };
int operator*(Suit a, Suit b) { return 50 + (int)a + (int)b; }
bool operator<(Suit a, Suit b) { return (int)a > (int)b; }
}

namespace shapes {
struct Base {
    int side = 3;
    virtual int name() { return 1; }
    virtual int describe() { return 10 * name() + side; }
    int pick(int) { return 1; }
    int pick(char) { return 2; }
};
}
struct Uses : shapes::Base {
    using Base::pick;
    int name() override { return 2; }
    int describe() override { return -1; }
    int pick(double) { return 3; }
    int pick(char) { return 4; }
};
struct Hides : shapes::Base {
    // using Base::pick;
    int pick(double) { return 5; }
};

int bind(int &) { return 1; }
int bind(int &&) { return 2; }
int keep(const int &) { return 3; }
int keep(int &&) { return 4; }
int null(void *) { return 5; }
int null(decltype(nullptr)) { return 6; }
struct Owner {
    int take() && { return 7; }
    int take() & { return 8; }
};

struct Left { int left; };
struct Right { int right; int get() { return right; } };
struct Both : Left, Right {};

struct Empty {};
struct Padded : Empty { Padded(long number) : number(number) {} long number; char letter = 'a'; };
struct Filled : Padded { Filled() : Padded(-1) {} char own = 3; };

struct Face { virtual ~Face() {} };
Face *first_face() { struct Local : Face { int whole = 1; }; return new Local; }
Face *second_face() { struct Local : Face { float part = 2.5; }; return new Local; }
template <unsigned N> struct Counted : Face { unsigned count = N; };

namespace {
struct Probe {
    int which() { return 1; }
    int which() const { return 2; }
};
}

struct Plain { virtual int kind() { return 0; } };
namespace {
struct Overrides : Plain { int kind() override { return 1; } };
struct Inherits : Overrides { int own = 5; };
}
Plain *local_plain(int) { struct Quiet : Plain { int own = 6; }; return new Quiet; }
Plain *twin_plain(int) { struct Twin : Plain { int whole = 7; }; return new Twin; }
Plain *twin_plain(char) { struct Twin : Plain { float part = 8; }; return new Twin; }

struct Holder {
    Probe one, row[2];
    mutable Probe loose;
    int number;
};
struct Unused {
    int count = 0;
    int next() { return ++count; }
    int next() const { return count; }
};
int refer(int &) { return 1; }
int refer(const int &) { return 2; }
int refer(int &&) { return 3; }
int literal(void *) { return 1; }
int literal(bool) { return 2; }
struct Tally { static inline int count = 1; };
enum Loose { LOOSE = 1 };
enum Fixed : unsigned { FIXED = 1 };

int main() {
    Day day = SUNDAY;
    cards::Suit low = cards::Suit::CLUBS, high = cards::Suit::SPADES;
    SHOW(day + 2); SHOW(-day); SHOW(2 + day); SHOW(day * 2); SHOW(low * high); SHOW((int)(low < high));

    Uses uses;
    Hides hides;
    SHOW(uses.pick(1)); SHOW(uses.pick(1.5)); SHOW(uses.pick('a')); SHOW(hides.pick(1));
    SHOW(((shapes::Base)uses).name()); SHOW(((shapes::Base)uses).describe()); SHOW(((shapes::Base &)uses).name());

    // One element of `tricky` equals its size, which its end holds.
    std::list<long> list{10, 20}, tricky{1, 3, 2}, empty;
    std::map<int, int> map{{1, 2}, {3, 4}, {5, 6}};
    std::set<int> set;
    auto list_end = list.end(), tricky_end = tricky.end(), empty_end = empty.end();
    auto first = list.begin(), middle = ++tricky.begin();
    auto map_end = map.end(), root = map.find(3), leaf = map.find(5);
    auto set_end = set.end();
    SHOW(*first); SHOW(*middle); SHOW(root->second); SHOW(leaf->second);

    std::vector<int> vector{10, 20, 30, 40};
    std::deque<int> deque;
    for (int i = 0; i < 3000; i++) deque.push_back(i);
    auto backwards = vector.rbegin(), last = vector.rend();
    auto inside = deque.begin() + 100, beyond = deque.end();
    SHOW((int)backwards[1]); SHOW(*(backwards + 2)); SHOW(last - backwards); SHOW((int)(backwards < last));
    SHOW((int)inside[2000]); SHOW(beyond - inside);

    char name[] = "k";
    std::map<unsigned, int> wide{{~0u, 2}};
    std::set<float> tenths{0.1f};
    std::set<int, std::less<>> exact{2};
    std::set<const char *> names{"k"};
    std::string text = "abc";
    SHOW(wide.count(-1)); SHOW(wide[-1]); SHOW(tenths.count(0.1)); SHOW(exact.count(2.5)); SHOW(names.count(name));
    SHOW((int)(text.find("z") == std::string::npos));

    int number = 0, &&named = 1;
    short small = 0;
    void *pointer = &number;
    Owner owner;
    SHOW(bind(number)); SHOW(bind((int &&)number)); SHOW(bind(named)); SHOW(bind(small)); SHOW(keep(small)); SHOW(keep(number));
    SHOW(null(nullptr)); SHOW(null(pointer)); SHOW(owner.take()); SHOW(((Owner &&)owner).take());

    int Right::*none = nullptr, Right::*of_right = &Right::right;
    int Both::*of_both = of_right;
    Both both{{1}, {2}};
    SHOW((int)(bool)none); SHOW((int)(bool)of_right); SHOW((int)(of_both == of_right)); SHOW((int)(of_right == of_both));
    SHOW(both.*(int Both::*)of_right); SHOW((int)((int Both::*)none == nullptr));

    Filled filled;
    Padded padded(5), &part = filled;
    Empty nothing, &no_part = filled;
    SHOW((part = padded, filled.number + filled.own)); SHOW((no_part = nothing, filled.number));

    Face *faces[] = {first_face(), second_face(), new Counted<3>};
    Plain *plains[] = {new Inherits, local_plain(0), twin_plain(0), twin_plain('a')};
    SHOW((int)(dynamic_cast<Overrides *>(plains[0]) != nullptr)); SHOW((int)(dynamic_cast<Overrides *>(plains[1]) != nullptr));

    Holder holder{};
    const Holder &held = holder, *to_held = &holder;
    const std::vector<Probe> probes(1);
    const std::list<Probe> chain(1);
    const std::optional<Probe> maybe = Probe();
    const std::unique_ptr<Probe> owned(new Probe);
    const std::map<int, int> fixed_map{{1, 2}};
    const Unused unused;
    Unused().next();
    SHOW(holder.one.which()); SHOW(held.one.which()); SHOW(to_held->row[1].which()); SHOW(held.row->which());
    SHOW(held.loose.which()); SHOW(probes[0].which()); SHOW(probes.data()->which()); SHOW(chain.front().which());
    SHOW(maybe->which()); SHOW(owned->which()); SHOW(refer(held.number)); SHOW(refer(fixed_map.at(1))); SHOW(refer(map.at(1)));
    SHOW(refer(1 ? number : number)); SHOW(refer(1 ? number : held.number)); SHOW(refer(1 ? number : 2));
    SHOW(chain.begin()->which()); SHOW(refer(fixed_map.find(1)->second)); SHOW(refer(map.find(1)->second));
    Tally tally;
    tally.count = 9;
    SHOW(tally.count); SHOW(Tally::count);
    SHOW(literal("text")); SHOW(literal(name));

    Loose loose = LOOSE;
    Fixed fixed = FIXED;
    SHOW((int)(loose - 5 < 0)); SHOW((int)(-1 < LOOSE)); SHOW((int)(fixed - 5 < 0));

    Right *to_right = &both;
    std::map<const Right *, int> by_base{{&both, 5}};
    int (Right::*get_right)() = &Right::get, (Both::*get_both)() = get_right, (Both::*get_none)() = nullptr;
    SHOW(by_base.count(&both)); SHOW(by_base[&both]); SHOW((char *)(1 ? &both : to_right) - (char *)&both);
    SHOW((int)(get_both == get_right)); SHOW((int)(get_right != get_both)); SHOW((int)(get_none == nullptr));
    SHOW((int)((get_both = &Right::get) == get_right)); SHOW((both.*get_both)());
    return 0; // here
}
