/* Each of these has a function in bench.h that does the same. */
#define ADD(a, b) add((a), (b))
#define POINT_X(p) point_x(p)
#define X_OF(p) ((p)->x)
static inline int add_inline(int a, int b) { return a + b; }
static inline int add_wrapped(int a, int b) { return add(a, b); }
static inline double multiply_inline(double a, double b) { return a * b; }
static inline int point_x_inline(const point *p) { return p->x; }
static inline int sum_point_inline(point p) { return p.x + p.y; }
static inline point make_point_inline(int x, int y) { return (point){ x, y }; }

/* An object, whose method is also a function. */
typedef struct tally tally;
struct tally_table { int (*plus)(tally *, int); };
struct tally { const struct tally_table *vtable; int total; };
tally *get_tally(void);
int tally_plus(tally *, int);
