/* Arithmetic on sizes, as a list of steps. Each step has a value, which later steps name by its position. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    TUNED_STEP_NUMBER,     /* `right` itself */
    TUNED_STEP_GIVEN,      /* given[left][right]; in a plan, that is a dimension of an input */
    TUNED_STEP_OVERFLOWED, /* 1 if an earlier step overflowed, and otherwise 0 */
    /* The variable `right`, which a run sets. Before the run it counts as 0, or as its bound, step `left`. */
    TUNED_STEP_VARIABLE,
    /* Of the values of the steps `left` and `right`. */
    TUNED_STEP_SUM,
    TUNED_STEP_PRODUCT,
    TUNED_STEP_QUOTIENT, /* rounds down, and is 0 for a divisor of 0 */
    TUNED_STEP_MINIMUM,
    TUNED_STEP_MAXIMUM,
} tuned_step_op;

typedef struct {
    int32_t op; /* a tuned_step_op */
    int32_t left;
    int64_t right;
} tuned_step;

static inline int64_t tuned_saturated(bool is_negative, bool *has_overflowed) {
    *has_overflowed = true;
    return is_negative ? INT64_MIN : INT64_MAX;
}

/* A result that overflows is the nearest number that fits, so that it is still beyond any limit. */
static inline int64_t tuned_step_apply(int op, int64_t a, int64_t b, bool *has_overflowed) {
    int64_t result;
    switch (op) {
    case TUNED_STEP_SUM:
        return __builtin_add_overflow(a, b, &result) ? tuned_saturated(a < 0, has_overflowed) : result;
    case TUNED_STEP_PRODUCT:
        return __builtin_mul_overflow(a, b, &result) ? tuned_saturated((a < 0) != (b < 0), has_overflowed)
                                                     : result;
    case TUNED_STEP_QUOTIENT:
        if (a == INT64_MIN && b == -1)
            return tuned_saturated(false, has_overflowed);
        return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
    case TUNED_STEP_MINIMUM: return a < b ? a : b;
    default: return a > b ? a : b;
    }
}

/* Gives each step its value. `given` may be null if no step reads it. */
static inline void tuned_steps_evaluate(const tuned_step steps[], int count, const int64_t *const given[],
                                        int64_t values[]) {
    bool has_overflowed = false;
    for (int s = 0; s < count; s++) {
        tuned_step step = steps[s];
        if (step.op > TUNED_STEP_VARIABLE)
            values[s] = tuned_step_apply(step.op, values[step.left], values[step.right], &has_overflowed);
        else if (step.op == TUNED_STEP_GIVEN && given)
            values[s] = given[step.left][step.right];
        else
            values[s] = step.op == TUNED_STEP_NUMBER ? step.right
                                                     : step.op == TUNED_STEP_OVERFLOWED && has_overflowed;
    }
}
