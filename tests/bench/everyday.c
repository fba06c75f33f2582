#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <wchar.h>

#include "everyday.h"

int level = 3, table[8];
vec origin;

static int identity(int value) { return value; }

node *get_node(void) {
    static node it = {.id = 7, .label = "a label", .name = "a name", .next = &it, .hook = identity};
    return &it;
}

const char *get_text(void) { return "a short string"; }
int (*get_hook(void))(int) { return identity; }
void *take(size_t size) { return malloc(size); }
void give_back(void *block) { free(block); }
int subtract(int left, int right) { return left - right; }
double scale(double value) { return 2 * value; }
int first_of(const unsigned char *bytes) { return *bytes; }
int wide_first(const wchar_t *text) { return *text; }
int sum_of(const int *values, int count) { return values[0] + values[count - 1]; }
double length(vec it) { return it.x + it.y + it.z; }
int print_to(char *out, const char *format, ...) { return *out = *format; }

struct work { int (*function)(int), times, value; };

static void *worker(void *argument) {
    struct work *work = argument;
    while (work->times--) work->value = work->function(work->value);
    return 0;
}

int on_thread(int (*function)(int), int times) {
    struct work work = {function, times, 0};
    pthread_t thread;
    pthread_create(&thread, 0, worker, &work);
    pthread_join(thread, 0);
    return work.value;
}
