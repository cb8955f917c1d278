#include "shapes.h"

static int own = 2;

int measure(const geometry::Shape &shape) {
    return shape.corners() + geometry::Square().corners() + geometry::twice(own++) + geometry::made++;
}
