/* Writing a state (--state) in place, for the operators that extend a cache. The rows of a state are the
 * elements of the dimension along which it is written. onnx/states.c lists the operators that do this. */
#pragma once

#include "graph/operation.h"
#include "onnx/operators/op.h"

/* The state whose input is `past`, if these new rows may be written into it; otherwise null. */
GraphState *cache_find(const Op *op, const Node *past, const SymShape *rows);

typedef struct {
    Node *rows;
    int axis;
    Size length;  /* of the state afterwards */
    Node *starts; /* a stage or a constant, with an i64 for each sequence; null to append */
    tuned_placement_kind placement;
} CacheWrite;

/* Gives all of the state after the write, with the type of the rows. */
MUST_USE tn_status cache_write(Op *op, GraphState *state, const CacheWrite *write, Node **result);

/* As compose_concat, and in place if the first part is a state. */
MUST_USE tn_status cache_concat(Op *op, Node *const parts[], int count, int axis, Node **result);

/* The largest of some integers of rank 1, plus `offset`, held within 1 and `capacity`. It is a size that a
 * run reads, once for all the operators that ask. */
MUST_USE tn_status cache_used_length(Op *op, Node *lengths, int64_t offset, Size capacity, Size *length);
