/* Operands such as sizes, bounds and axes, whose values may come only with a run.
 *
 * Each value is an expression without axes. One that is constant or follows from sizes is a size already
 * (te_is_size), and costs nothing. An operator computes its result's lengths from the others, in expressions
 * that are negative for an invalid value, and reads those as dynamic sizes. */
#pragma once

#include "onnx/operators/op.h"

typedef struct {
    const TeExpr **items; /* of i64; null if the node does not give the list */
    int64_t count;
} Operands;

/* A list that older opsets give as the attribute `name`, and newer ones as the input `input`. */
MUST_USE tn_status operands_read(Op *op, const char *name, int input, Operands *list);
/* The same for lengths. One that comes from data becomes a dynamic size. */
MUST_USE tn_status operands_read_sizes(Op *op, const char *name, int input, Sizes *list);
/* If the input is a list whose length is open, requires that to be `count`. */
void operands_expect(Op *op, int input, int64_t count);
/* An input that is there and has one element, as this type. */
MUST_USE tn_status operand_read(Op *op, int input, DType type, const TeExpr **value);

/* Both return false unless every item is a size, or a number. */
bool operands_as_sizes(Op *op, Operands list, Sizes *sizes);
bool operands_as_integers(Op *op, Operands list, Integers *integers);
/* `to - from` if that is a size though neither need be one, and else invalid. */
Size operand_distance(const TeExpr *from, const TeExpr *to);

/* Computes the items that need it in one stage, and replaces them by loads. That keeps later expressions
 * short, and lets several sizes be read after one kernel. */
void operands_store(Op *op, const TeExpr *items[], int count);
/* The value where the condition holds, and else -1. */
const TeExpr *operand_if(Op *op, const TeExpr *is_valid, const TeExpr *value);
/* As op_read_size without a bound, but `guess` counts only if the value comes from data. */
MUST_USE tn_status operand_size(Op *op, const TeExpr *value, Size guess, Size *size);
/* Fails with this message, now or in a run, unless the condition holds. */
MUST_USE tn_status operand_require(Op *op, const TeExpr *condition, const char *message);

/* Axes that a run gives. */

/* For each of `rank` dimensions, the item whose axis that is, or otherwise[d]. */
void operands_by_axis(Op *op, Operands axes, const TeExpr *const items[], int rank,
                      const TeExpr *const otherwise[], const TeExpr *result[]);
/* Fails the run unless the axes are distinct and in range. Gives 1 for each dimension that is among them, and
 * 0 for the others. */
MUST_USE tn_status operands_mark_axes(Op *op, Operands axes, int rank, const TeExpr *marks[]);
/* Reads a shape's lengths, and gives `node` that shape. They must hold as many elements as it has. */
MUST_USE tn_status operands_reshape(Op *op, Node *node, const TeExpr *lengths[], int rank, Node **result);
/* The same, for the lengths of `shape` whose marks are 0, of which there are `rank`. */
MUST_USE tn_status operands_drop_axes(Op *op, Node *node, const SymShape *shape, const TeExpr *const marks[],
                                      int rank, Node **result);
