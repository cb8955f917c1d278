// Both of the files that include this compile its inline functions and variables, and the linker keeps one of each.
namespace geometry {
struct Shape {
    virtual int corners() const { return 0; }
};

struct Square : Shape {
    int side = 7;
    int corners() const override {
        return 4; // corners
    }
};

template <class T> T twice(T value) { return value + value; }

inline int made = 11;
enum class Unit { inch = 1, metre = 39 };
} // namespace geometry
