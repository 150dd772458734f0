/* A model with open sizes, for the tests of what reads its typical ones. */
#pragma once

#include "graph/builder.h"
#include "te/symbols.h"
#include "te/text.h"
#include "tests/support/suite.h"

enum { DENSE_WIDTH = 64, MAX_DENSE_SETS = 8 };

/* A chain of dense layers on any number of rows. Its weights have no values. */
static inline Model *dense_model(int layers, int sets, const int64_t rows[], const double shares[]) {
    g_autoptr(Arena) arena = arena_new();
    TeProgram *dense = NULL;
    Error err;
    ASSERT_OK(te_parse(
        arena, "input x: f32[m, 64]\nconst w: f32[64, 64]\noutput y[i:m, j:64] = sum(k:64) x[i, k] * w[k, j]",
        "dense", &dense, &err));
    TypicalSizes typical[MAX_DENSE_SETS];
    for (int s = 0; s < sets; s++)
        typical[s] = (TypicalSizes){&rows[s], shares[s], NULL};

    ModelBuilder *builder = model_builder_new();
    TeSymbols symbols = te_symbols(dense);
    model_set_open_sizes(
        builder, &(OpenSizes){symbols.items, .typical = typical, .symbol_count = 1, .typical_count = sets});
    Buffer values = {BUFFER_INPUT, "x", DTYPE_F32, .shape = dense->tensors[0].shape};
    Buffer weights = {BUFFER_CONSTANT, "w", DTYPE_F32, .shape = dense->tensors[1].shape};
    for (int layer = 0, input = model_add_buffer(builder, values, NULL); layer < layers; layer++) {
        values.kind = layer + 1 < layers ? BUFFER_TEMPORARY : BUFFER_OUTPUT;
        int constant = model_add_buffer(builder, weights, NULL),
            output = model_add_buffer(builder, values, NULL);
        model_add_call(builder, dense, (int[]){input, constant, output}, "dense", "dense", "MatMul");
        input = output;
    }
    return model_builder_finish(builder);
}
