#include <signal.h>

enum colour { RED, GREEN };
struct point { int x, y; };
struct shape {
  struct point corner;
  struct point *origin;
  const char *name;
  short sides[3];
  union { int whole; char part; };
  enum colour colour;
};

struct point zero;
int total;

int area(struct shape *shape, int scale) {
  int product = shape->corner.x * shape->corner.y;
  {
    int inner = product + 1;
    total += inner;  // inner
  }
  shape->sides[1] = 9;
  return product * scale;
}

int main(int argc, char **argv) {
  struct shape square = {{3, 4}, &zero, "sq\"uare", {1, 2, 3}, {65}, GREEN};
  double ratio = 1.5;
  int sum = 0;
  for (int i = 0; i < 3; i++)
    sum += area(&square, i);  // loop
  if (argc > 1) raise(SIGSEGV);
  return sum + ratio;  // end
}
