/* Recurrences are unrolled. A step reads its number through expr_parameter, so all steps share tasks. */
#pragma once

#include "onnx/operators/shared/compose.h"

/* The results of the steps, joined along an axis as they come, so that few are alive at once. */
typedef struct {
    Op *op;
    int axis;
    int64_t count;
    bool is_backwards; /* the first step is the last along the axis */
    int64_t added;
    Node **parts, **groups;
} Steps;

/* Fails if their number is open, or too large to unroll. */
MUST_USE tn_status steps_start(Op *op, Size length, int axis, bool is_backwards, Steps *steps);
/* The position along the axis of the step to be added next. */
int64_t steps_position(const Steps *steps);
/* `part` has length 1 along the axis. */
MUST_USE tn_status steps_add(Steps *steps, Node *part);
/* After all have been added, if there are any. */
MUST_USE tn_status steps_join(const Steps *steps, Node **result);
