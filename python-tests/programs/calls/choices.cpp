// Expressions whose meaning depends on more than the names in them. The program prints what each one is.
#include <cstdio>
#include <list>
#include <map>
#include <set>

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
    return 0; // here
}
