/* Usage: any_size THREADS
 * The model is y[m, 40] = x[m, 24] * ones + b[m], and z[m, 24] = x reversed along m. It runs at many sizes,
 * with each buffer right before a page that faults. */
#include "model.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { DEPTH = 24, WIDTH = 40 };

#define CHECK(condition) check(condition, #condition, __LINE__)

static void check(int holds, const char *condition, int line) {
    if (holds)
        return;
    (void)fprintf(stderr, "any_size.c:%d: %s\n", line, condition);
    abort();
}

/* Poses as a large machine: on a small one, the library would leave some of the threads parked. */
int pthread_getaffinity_np(pthread_t th, size_t cpusetsize, cpu_set_t *cpuset) {
    (void)th;
    memset(cpuset, 0xff, cpusetsize);
    return 0;
}

/* Full of NaN. An empty tensor gets no address at all. */
static float *map_before_guard(const tuned_tensor_info *tensor) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), usable = (tensor->bytes + page - 1) / page * page;
    char *memory = mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED && mprotect(memory + usable, page, PROT_NONE) == 0);
    memset(memory, 0xff, usable);
    return tensor->bytes ? (float *)(memory + usable - tensor->bytes) : NULL;
}

static int set_rows(model_session *session, int64_t of_x, int64_t of_b) {
    return model_set_shapes(session, (const int64_t *[]){(int64_t[]){of_x, DEPTH}, &of_b});
}

static float pattern(int64_t row, int k) {
    return (float)((row * 5 + k) % 17);
}

static void check_results(int64_t rows, const float *y, const float *z) {
    for (int64_t row = 0; row < rows; row++) {
        float sum = (float)row;
        for (int k = 0; k < DEPTH; k++) {
            sum += pattern(row, k);
            CHECK(z[(rows - 1 - row) * DEPTH + k] == pattern(row, k));
        }
        for (int column = 0; column < WIDTH; column++)
            CHECK(y[row * WIDTH + column] == sum);
    }
}

static void check_size(model_session *session, int64_t rows) {
    CHECK(set_rows(session, rows, rows) == 0);
    CHECK(strstr(model_strerror(set_rows(session, rows + 1, rows)), "dimension 0 of input \"b\"") != NULL);
    CHECK(model_output(session, 0)->shape[0] == rows);
    float *x = map_before_guard(model_input(session, 0)), *b = map_before_guard(model_input(session, 1));
    float *y = map_before_guard(model_output(session, 0)), *z = map_before_guard(model_output(session, 1));
    for (int64_t row = 0; row < rows; row++) {
        b[row] = (float)row;
        for (int k = 0; k < DEPTH; k++)
            x[row * DEPTH + k] = pattern(row, k);
    }
    CHECK(model_run(session, (const void *[]){x, b}, (void *[]){y, z}) == 0);
    check_results(rows, y, z);

    /* Outputs that stay in the session outlast its growth, and one may be the next run's input. */
    CHECK(model_run(session, (const void *[]){x, b}, (void *[]){NULL, NULL}) == 0);
    CHECK(set_rows(session, 3 * rows, 3 * rows) == 0 && set_rows(session, rows, rows) == 0);
    check_results(rows, model_output_data(session, 0), model_output_data(session, 1));
    for (int turn = 0; turn < 4; turn++)
        CHECK(model_run(session, (const void *[]){model_output_data(session, 1), b},
                        (void *[]){NULL, NULL}) == 0);
    CHECK(rows == 0 || memcmp(model_output_data(session, 1), z, model_output(session, 1)->bytes) == 0);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    model_session *session = model_create((int)strtol(argv[1], NULL, 10));
    const tuned_tensor_info *x = model_input(session, 0);
    CHECK(x->shape[0] == -1 && x->shape[1] == DEPTH && x->bytes == 0);
    CHECK(strstr(model_strerror(model_run(session, NULL, NULL)), "shapes have not been set") != NULL);
    CHECK(!model_output_data(session, 0) && !model_output_data(session, 2));

    static const int64_t ROWS[] = {0, 1, 5, 2, 64, 0, 65, 1000, 63, 17};
    for (size_t r = 0; r < sizeof ROWS / sizeof *ROWS; r++)
        check_size(session, ROWS[r]);
    CHECK(model_input(NULL, 0)->shape[0] == -1);
    model_destroy(session);
    return 0;
}
