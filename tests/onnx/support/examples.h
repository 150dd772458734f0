/* Operators tested by example: a few lines that compute y, in the notation of tests/graph/onnx_text.h, beside
 * the expected result or error. */
#pragma once

#include "tests/graph/onnx_text.h"

typedef struct {
    const char *text;
    const char *shape;  /* "[2, 3]", or with a type, "i64[2, 3]" */
    const char *values; /* with spaces between; inf and nan are values */
} Result;

typedef struct {
    const char *text, *message;
} Refusal;

/* `data` holds lines that go before the example's own. Values must be within 2e-6. The example is also tried
 * with open sizes, and with all its tensors as inputs, unless it has a line `given` or `open` of its own. */
void check_result(const char *data, const Result *result);
void check_refusal(const char *data, const Refusal *refusal);
/* With all its tensors as inputs, the model must load, and its run must fail. */
void check_failure(const char *data, const Refusal *failure);
