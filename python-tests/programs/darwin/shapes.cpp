#include "shapes.h"

geometry::Square tile;
geometry::Shape *favourite = &tile;
geometry::Unit unit = geometry::Unit::metre;
static int own = 1;

int measure(const geometry::Shape &);

int main() { return measure(tile) + geometry::twice(own++) + geometry::made; }
