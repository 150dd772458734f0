/* Shorthand for operators that compute their indices, or that are composed of many stages. */
#pragma once

#include "onnx/operators/op.h"

/* Defines a Routine, for graph_call_routine, from one of runtime/routine.h. */
#define ROUTINE(name) {#name, tuned_routine_##name, NULL}

/* Expressions. */

#define EXPR_AT(op, node, ...) access_at((op)->graph, node, (const TeExpr *[]){__VA_ARGS__})

const TeExpr *expr_axis(Op *op, int axis);
const TeExpr *expr_binary(Op *op, const TeExpr *a, TeOp how, const TeExpr *b);
/* `a how number`, in the type of `a`. */
const TeExpr *expr_with(Op *op, const TeExpr *a, TeOp how, int64_t number);
const TeExpr *expr_with_size(Op *op, const TeExpr *a, TeOp how, Size size);
const TeExpr *expr_sigmoid(Op *op, const TeExpr *x);
/* The value that a reducer starts from. */
const TeExpr *expr_identity(Op *op, TeOp reducer, DType type);
/* An integer as an index, held inside [0, length). */
const TeExpr *expr_clamp(Op *op, const TeExpr *index, Size length);
/* An integer as an index, where a negative one counts from the end. */
const TeExpr *expr_wrap(Op *op, const TeExpr *index, Size length);
/* `node` at the stage's own indices, except along one axis. */
const TeExpr *expr_along(Op *op, const Node *node, int axis, const TeExpr *index);

/* Stages. Their shapes are the caller's to check. */

Node *compose_constant(Op *op, DType type, const SymShape *shape, const void *values);
Node *compose_zeros(Op *op, DType type, const SymShape *shape);
/* A reduction over one axis, which is numbered as the shape's rank. */
Node *compose_reduce(Op *op, const SymShape *shape, TeOp reducer, Size extent, const TeExpr *body);
/* The same for a sum of `a * b`, laid out as a matrix product is. */
Node *compose_product(Op *op, const SymShape *shape, Size extent, const TeExpr *a, const TeExpr *b);
Node *compose_slice(Op *op, Node *node, int axis, Size begin, Size length);
/* `node` as [all before the axis, the axis, all after it]. */
Node *compose_around(Op *op, Node *node, int axis);
/* The elements of two shapes, without the open dimensions that divide both. Those would make a quotient or a
 * condition needlessly long. */
void compose_count_elements(const SymShape *from, const SymShape *to, Size *own, Size *wanted);
/* Fails unless the shape holds as many elements as the node. */
MUST_USE tn_status compose_reshape(Op *op, Node *node, const SymShape *shape, Node **result);
/* f16 and bf16 as f32; anything else, null too, as it is. */
Node *compose_widen(Op *op, Node *node);

/* The most parts that one stage joins. More are joined in rounds, to keep each stage small. */
enum { MAX_CONCAT_PARTS = 16 };

/* At least one part, of shapes that differ only along the axis. */
MUST_USE tn_status compose_concat(Op *op, Node *const parts[], int64_t count, int axis, Node **result);

/* Checks. */

/* Whether the node names this output. */
bool compose_has_output(const Op *op, int output);
/* Fails if the input is there and has another shape. */
MUST_USE tn_status compose_require_shape(const Op *op, int input, const SymShape *shape);
MUST_USE tn_status compose_require_indices(const Op *op, const Node *node);
/* An input that is there and is one number, which may follow from open sizes or from data. A float is
 * truncated. */
MUST_USE tn_status compose_size(Op *op, int input, Size *size);
/* Fails unless `node` holds indices in [min, end), as far as they are known. */
MUST_USE tn_status compose_check_known(const Op *op, const Node *node, Size min, Size end);
/* The same, and gives them as i64 from a stage that fails the run if one is outside. */
MUST_USE tn_status compose_checked(Op *op, Node *node, Size min, Size end, Node **result);
