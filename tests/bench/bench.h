/* What every contender calls. It is plain C, so that cffi and LuaJIT can read it too. */
typedef struct { int x, y; } point;
typedef int (*unary)(int);
typedef int (*comparator)(const int *, const int *);

void nothing(void);
int add(int a, int b);
double multiply(double a, double b);
double mixed(int a, double b, long c, float d, short e, double f, unsigned g, double h);
int add_ten(int a, int b, int c, int d, int e, int f, int g, int h, int i, int j);
int first_byte(const char *text);
double first_double(const double *values);
int last_int(const int *values, int count);
int sum_point(point p);
point make_point(int x, int y);
int point_x(const point *p);
point *get_point(void);
void halve_into(int value, int *half);
int sum_variadic(int count, ...);
int call_back(unary f, int times);
double halve(double value);
int sort_shuffled(comparator compare);

typedef struct { point from, to; const char *name; char tag[16]; point *at; unsigned flag : 3; double weight; } edge;
typedef struct { double x, y; } vector;
enum { ANSWER = 42 };
extern int counter;
const char *greeting(void);
unary get_negate(void);
int call_back_on_thread(unary f);

void *open_table(void);
void *prepare(void *database, const char *sql);
int sqlite3_bind_int(void *statement, int index, int value);
int sqlite3_bind_double(void *statement, int index, double value);
int sqlite3_column_int(void *statement, int index);
double sqlite3_column_double(void *statement, int index);
int sqlite3_step(void *statement);
int sqlite3_reset(void *statement);
int sqlite3_finalize(void *statement);
int sqlite3_close(void *database);

typedef struct { /* zlib's z_stream */
    void *next_in; unsigned avail_in; unsigned long total_in;
    void *next_out; unsigned avail_out; unsigned long total_out;
    void *rest[8];
} stream;
void *scratch(int which);
stream *open_stream(void);
int deflate(stream *, int flush);
int deflateEnd(stream *);
