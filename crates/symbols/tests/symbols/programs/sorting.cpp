// Many calls to inline, nested deeply and from several files.
#include <algorithm>

struct Entry { int key, weight; };
Entry entries[100];

int main(int count, char **) {
    auto lighter = [](const Entry &a, const Entry &b) { return a.weight < b.weight; };
    std::sort(entries, entries + count, lighter);
    std::rotate(entries, entries + count / 2, entries + count);
    return std::lower_bound(entries, entries + count, Entry{0, count}, lighter)->key;
}
