/* Compares a rewrite with its task, in the evaluator. */
#pragma once

#include "te/eval.h"
#include "te/text.h"
#include "tests/support/kernels.h"
#include "tests/support/suite.h"

#include <math.h>

/* Through its text, as a record holds it. */
static inline void check_same_values(Arena *arena, const TeProgram *task, const TeProgram *rewrite) {
    int tensors[TE_MAX_TENSORS], count = te_arguments(task, tensors);
    void *arguments[2][TE_MAX_TENSORS];
    Error err;
    for (int side = 0; side < 2; side++) {
        for (int a = 0; a < count; a++) {
            const TeTensor *tensor = &task->tensors[tensors[a]];
            arguments[side][a] = arena_alloc(arena, te_fixed_bytes(tensor), 1);
            for (int64_t i = 0; i < te_fixed_elements(tensor); i++) {
                Scalar value = {.integer = (i * 7 + a) % (tensor->type == DTYPE_BOOL ? 2 : 10)};
                if (dtype_info(tensor->type)->is_float)
                    value.real = sin((double)(i * 7 + a));
                dtype_store(tensor->type, arguments[side][a], i, value);
            }
        }
        ASSERT_OK(
            te_evaluate(side ? parse_program(arena, te_print(arena, rewrite)) : task, arguments[side], &err));
    }
    for (int a = 0; a < count; a++)
        for (int64_t i = 0; i < te_fixed_elements(&task->tensors[tensors[a]]); i++) {
            DType type = task->tensors[tensors[a]].type;
            double expected = dtype_to_double(type, dtype_load(type, arguments[0][a], i));
            double actual = dtype_to_double(type, dtype_load(type, arguments[1][a], i));
            if (expected != actual && !(fabs(expected - actual) <= 1e-4 * (1 + fabs(expected))))
                ck_abort_msg("%s\ndiffers from\n%s", te_print(arena, rewrite), te_print(arena, task));
        }
}
