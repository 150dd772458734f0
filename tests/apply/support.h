/* Models and records for the tests of apply-best. */
#pragma once

#include "db/jobs.h"
#include "graph/builder.h"
#include "tests/te/support.h"

enum { ROWS = 19, WIDTH = 48, LAYERS = 5 };

static inline int add_matrix(ModelBuilder *builder, BufferKind kind, const char *name, int rows,
                             GRand *random) {
    g_autoptr(GBytes) bytes = NULL;
    if (kind == BUFFER_CONSTANT) {
        float *values = g_new(float, rows *WIDTH);
        for (int i = 0; i < rows * WIDTH; i++)
            values[i] = (float)g_rand_double_range(random, -0.2, 0.2);
        bytes = g_bytes_new_take(values, sizeof(float) * rows * WIDTH);
    }
    return model_add_buffer(
        builder, (Buffer){kind, name, DTYPE_F32, .shape = {2, {size_of(rows), size_of(WIDTH)}}}, bytes);
}

/* Five dense layers, the last with the weights of the first, then the sum of the first and last results. */
static inline Model *residual_model(const char *input_name, guint32 seed) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    const TeProgram *dense = parse(arena, "input x: f32[19, 48]\nconst w: f32[48, 48]\n"
                                          "output y[i:19, j:48] = sum(k:48) x[i, k] * w[j, k]");
    const TeProgram *add = parse(arena, "input a: f32[19, 48]\ninput b: f32[19, 48]\n"
                                        "output y[i:19, j:48] = a[i, j] + b[i, j]");
    ModelBuilder *builder = model_builder_new();
    int values[LAYERS + 1] = {add_matrix(builder, BUFFER_INPUT, input_name, ROWS, random)}, weights[LAYERS];
    for (int l = 0; l < LAYERS; l++) {
        weights[l] = l + 1 < LAYERS ? add_matrix(builder, BUFFER_CONSTANT, "w", WIDTH, random) : weights[0];
        values[l + 1] = add_matrix(builder, BUFFER_TEMPORARY, "h", ROWS, random);
        model_add_call(builder, dense, (int[]){values[l], weights[l], values[l + 1]}, "dense", "dense",
                       "Gemm");
    }
    int output = add_matrix(builder, BUFFER_OUTPUT, "y", ROWS, random);
    model_add_call(builder, add, (int[]){values[1], values[LAYERS], output}, "add", "add", "Add");
    return model_builder_finish(builder);
}

/* Makes `schedule` the task's first best record in the setting. */
static inline void store_record(Database *db, const char *key, Setting setting, const char *schedule) {
    Error err;
    StoredJob job = {"model", &(StoredTask){key, "task", "", 1, 1, "", .calls = 1}, 1, setting, 1};
    StoredTrial trial = {.task_key = key,
                         .sizes = "",
                         .schedule = schedule,
                         .origin = "test",
                         .runner = "test",
                         .cache_mode = "warm",
                         .status = "ok",
                         .latency_ms = 2,
                         .comparable_ms = 2,
                         .repeats = 1,
                         .wins = true};
    int64_t id = 0;
    JobTotals totals;
    ASSERT_OK(db_start_job(db, &job, &id, &totals, &err));
    ASSERT_OK(db_add_trial(db, id, 1, &trial, &totals.trials_done, &err));
}
