/* Helpers for operators that call a routine (runtime/routine.h). */
#pragma once

#include "graph/operation.h"
#include "onnx/operators/shared/compose.h"
#include "runtime/routine.h"

/* The value of an input that is one integer, as an i64 without axes. `name` is for messages. */
MUST_USE tn_status routine_integer(Op *op, int input, const char *name, const TeExpr **value);

/* A count that a routine gave, as a size. `bound` and `guess` are as for op_read_size. */
MUST_USE tn_status routine_count(Op *op, const Node *scalar, Size bound, Size guess, Size *count);

/* `node` in the narrowest type that routines compute in and that holds its values, which `number` names. */
Node *routine_numbers(Op *op, Node *node, tuned_number *number);

/* u32 or u64 keys that rise, or else fall, with the node's values. Both zeros have one key, and so have all
 * NaNs, which are above every number. */
Node *routine_sort_keys(Op *op, Node *node, bool is_falling);

/* A copy of `data`, seen as `slots` rows of `width` elements, in which the row that each of the i64 `targets`
 * names is combined with the next row of `updates`. The run fails if a target is not a row. */
Node *routine_scatter(Op *op, Node *data, Node *targets, Node *updates, Size slots, Size width,
                      tuned_reducer reducer);
