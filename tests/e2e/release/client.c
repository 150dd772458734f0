/* A program written against version 0.1.0: its docs/library.md, and the model.h beside this file, which that
 * version generated. It calls every function of the interface. Do not adapt either file to a later version:
 * they stand for the programs that users have already written.
 *
 * The model, which test_c_client.py builds, is y = max(x * W + TABLE[ids], 0), with a batch of 2 or 5. */
#include "model.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEPTH = 24, WIDTH = 40, TABLE_ROWS = 7, MAX_BATCH = 5, ONNX_FLOAT = 1, ONNX_INT64 = 7 };
static const int BATCHES[] = {2, MAX_BATCH};

static float x[MAX_BATCH][DEPTH], y[MAX_BATCH][WIDTH];
static int64_t ids[MAX_BATCH];
static const void *const inputs[] = {x, ids};
static void *const outputs[] = {y};

#define CHECK(condition) check(condition, #condition, __LINE__)

static void check(int holds, const char *condition, int line) {
    if (!holds) {
        fprintf(stderr, "client.c:%d: %s\n", line, condition);
        exit(1);
    }
}

/* The elements of x, W and TABLE. They are small multiples of 1/8, so the sums are exact in any order. */
static float pattern(int row, int column) {
    return (float)((row * 5 + column * 3) % 17 - 8) / 8;
}

/* `columns` is 0 for a vector. */
static void check_tensor(const tuned_tensor_info *info, const char *name, int type, int rows, int columns) {
    CHECK(info != NULL);
    CHECK(strcmp(info->name, name) == 0);
    CHECK(info->type == type);
    CHECK(info->rank == (columns ? 2 : 1));
    CHECK(info->shape[0] == rows);
    CHECK(!columns || info->shape[1] == columns);
    CHECK(info->bytes == (size_t)rows * (columns ? columns : 1) * (type == ONNX_FLOAT ? 4 : 8));
}

static void check_description(const model_session *session, int batch) {
    check_tensor(model_input(session, 0), "x", ONNX_FLOAT, batch, DEPTH);
    check_tensor(model_input(session, 1), "ids", ONNX_INT64, batch, 0);
    check_tensor(model_output(session, 0), "y", ONNX_FLOAT, batch, WIDTH);
    CHECK(model_input(session, 2) == NULL);
    CHECK(model_input(session, -1) == NULL);
    CHECK(model_output(session, 1) == NULL);
}

static void check_results(model_session *session, int batch) {
    for (int row = 0; row < batch; row++) {
        ids[row] = (row * 3 + 1) % TABLE_ROWS;
        for (int k = 0; k < DEPTH; k++)
            x[row][k] = pattern(row, k);
        for (int column = 0; column < WIDTH; column++)
            y[row][column] = NAN;
    }
    CHECK(model_run(session, inputs, outputs) == 0);

    for (int row = 0; row < batch; row++)
        for (int column = 0; column < WIDTH; column++) {
            float sum = pattern((int)ids[row], column);
            for (int k = 0; k < DEPTH; k++)
                sum += x[row][k] * pattern(k, column);
            CHECK(y[row][column] == fmaxf(sum, 0));
        }
}

/* The three failures that the manual lists. Each has a message of its own. */
static void check_failures(model_session *session) {
    ids[0] = TABLE_ROWS;
    int bad_index = model_run(session, inputs, outputs);
    int null_pointer = model_run(session, (const void *[]){NULL, ids}, outputs);
    int bad_variant = model_select_variant(session, model_variant_count());

    CHECK(bad_index != 0 && null_pointer != 0 && bad_variant != 0);
    CHECK(strcmp(model_strerror(bad_index), model_strerror(null_pointer)) != 0);
    CHECK(strcmp(model_strerror(bad_index), model_strerror(bad_variant)) != 0);
    CHECK(strcmp(model_strerror(null_pointer), model_strerror(bad_variant)) != 0);
}

static void check_session(int threads) {
    model_session *session = model_create(threads);
    CHECK(session != NULL);
    check_description(session, BATCHES[0]);
    check_results(session, BATCHES[0]);

    for (int variant = 1; variant >= 0; variant--) {
        check_failures(session);
        CHECK(model_select_variant(session, variant) == 0);
        check_description(session, BATCHES[variant]);
        check_results(session, BATCHES[variant]);
    }
    model_destroy(session);
}

int main(void) {
    CHECK(model_supported());
    CHECK(model_input_count() == 2);
    CHECK(model_output_count() == 1);
    CHECK(model_variant_count() == 2);

    for (int threads = 0; threads <= 3; threads++)
        check_session(threads);
    model_destroy(NULL);
    puts("ok");
    return 0;
}
