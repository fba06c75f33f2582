/* What the rows of everyday.py work on. */
typedef struct { double x, y, z; } vec;
typedef enum { RED, GREEN, BLUE } colour;
typedef union { int whole; float real; } word;
typedef struct node {
    int id;
    double weight;
    float scale;
    long long big;
    _Bool is_set;
    unsigned flags : 3;
    colour colour;
    vec at;
    int values[8];
    char name[16];
    const char *label;
    struct node *next;
    void *user;
    int (*hook)(int);
} node;

extern int level;
extern vec origin;
extern int table[8];
#define LIMIT 100

node *get_node(void);
const char *get_text(void);
int (*get_hook(void))(int);
void *take(size_t size);
void give_back(void *);
int subtract(int left, int right);
double scale(double);
int first_of(const unsigned char *);
int wide_first(const wchar_t *);
int sum_of(const int *values, int count);
double length(vec);
int on_thread(int (*)(int), int times);
int print_to(char *, const char *, ...);
