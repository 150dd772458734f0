#include "onnx/operators/shared/steps.h"

#include "base/integer.h"

#include <inttypes.h>

/* Each step adds a few calls to the library, and some kilobytes to the compiler's memory. */
enum { MAX_STEPS = 16384 };

tn_status steps_start(Op *op, Size length, int axis, bool is_backwards, Steps *steps) {
    int64_t count = 0;
    TRY(op_fixed(op, length, &count));
    if (count > MAX_STEPS) {
        error_format(op->err, "its %" PRId64 " steps are above the limit of %d", count, MAX_STEPS);
        return error_hint(op->err,
                          "compile for a shorter sequence, and pass the state from one run to the next");
    }
    *steps = (Steps){op,
                     axis,
                     count,
                     is_backwards,
                     .parts = ARENA_NEW(op->arena, Node *, count),
                     .groups = ARENA_NEW(op->arena, Node *, ceil_div(count, MAX_CONCAT_PARTS))};
    return TN_OK;
}

int64_t steps_position(const Steps *steps) {
    return steps->is_backwards ? steps->count - 1 - steps->added : steps->added;
}

tn_status steps_add(Steps *steps, Node *part) {
    int64_t position = steps_position(steps), group = position / MAX_CONCAT_PARTS;
    int64_t begin = group * MAX_CONCAT_PARTS, end = MIN(begin + MAX_CONCAT_PARTS, steps->count);
    steps->parts[position] = part;
    steps->added++;
    if (position != (steps->is_backwards ? begin : end - 1))
        return TN_OK;
    return compose_concat(steps->op, steps->parts + begin, end - begin, steps->axis, &steps->groups[group]);
}

tn_status steps_join(const Steps *steps, Node **result) {
    return compose_concat(steps->op, steps->groups, ceil_div(steps->count, MAX_CONCAT_PARTS), steps->axis,
                          result);
}
