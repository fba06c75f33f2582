/* Functions that do next to nothing, so that the call is what gets timed, and the dull parts of the jobs. */
#include "bench.h"
#include "relative.h"
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>

void nothing(void) {}
int add(int a, int b) { return a + b; }
double multiply(double a, double b) { return a * b; }
double mixed(int a, double b, long c, float d, short e, double f, unsigned g, double h) {
    return a + b + c + d + e + f + g + h;
}
int add_ten(int a, int b, int c, int d, int e, int f, int g, int h, int i, int j) {
    return a + b + c + d + e + f + g + h + i + j;
}
int first_byte(const char *text) { return *text; }
double first_double(const double *values) { return *values; }
int last_int(const int *values, int count) { return values[count - 1]; }
int sum_point(point p) { return p.x + p.y; }
point make_point(int x, int y) { return (point){x, y}; }
int point_x(const point *p) { return p->x; }
void halve_into(int value, int *half) { *half = value / 2; }
double halve(double value) { return value / 2; }

int counter;
const char *greeting(void) { return "a short string"; }
static int negate(int value) { return -value; }
unary get_negate(void) { return negate; }

static void *call_once(void *f) { return (void *)(long)((unary)f)(0); }
int call_back_on_thread(unary f) {
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, call_once, (void *)f);
    pthread_join(thread, &result);
    return (long)result;
}

point *get_point(void) {
    static point p;
    return &p;
}

int sum_variadic(int count, ...) {
    va_list arguments;
    va_start(arguments, count);
    int sum = 0;
    while (count--) sum += va_arg(arguments, int);
    va_end(arguments);
    return sum;
}

int call_back(unary f, int times) {
    int value = 0;
    while (times--) value = f(value);
    return value;
}

int tally_plus(tally *it, int more) { return it->total + more; }

tally *get_tally(void) {
    static const struct tally_table table = {tally_plus};
    static tally it = {&table, 1};
    return &it;
}

/* The yardstick for `map`. */
void map_in_c(void) {
    enum { COUNT = 100000 };
    static double in[COUNT];
    static volatile double out[COUNT];
    double (*volatile chosen)(double) = halve, (*f)(double) = chosen;
    for (int i = 0; i < COUNT; i++) out[i] = f(in[i]);
}

/* The yardstick for compiled code that calls `f`. */
double sum_over(double (*f)(double), double end, int count) {
    double sum = 0, step = end / count;
    for (int i = 0; i < count; i++) sum += f(i * step);
    return sum;
}

/* Sorts the numbers below 10,000, and returns the last. */
int sort_shuffled(comparator compare) {
    enum { COUNT = 10000 };
    static int numbers[COUNT];
    for (int i = 0; i < COUNT; i++) numbers[i] = i * 7919 % COUNT;
    qsort(numbers, COUNT, sizeof(int), (int (*)(const void *, const void *))compare);
    return numbers[COUNT - 1];
}

int sqlite3_open(const char *, void **);
int sqlite3_exec(void *, const char *, void *, void *, void *);
int sqlite3_prepare_v2(void *, const char *, int, void **, void *);
int deflateInit_(stream *, int level, const char *version, int size);

void *open_table(void) {
    void *database;
    sqlite3_open(":memory:", &database);
    sqlite3_exec(database, "create table t (i, d); begin", NULL, NULL, NULL);
    return database;
}

void *prepare(void *database, const char *sql) {
    void *statement;
    sqlite3_prepare_v2(database, sql, -1, &statement, NULL);
    return statement;
}

void *scratch(int which) {
    static char buffers[2][1 << 16];
    return buffers[which];
}

stream *open_stream(void) {
    static stream s;
    deflateInit_(&s, 1, "1", sizeof s);
    return &s;
}
