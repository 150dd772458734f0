/* Shorthand for operators that are a formula in one value. A formula may read `x` as often as it likes: that
 * is a load. */
#pragma once

#include "onnx/operators/operator.h"

/* `x how number`. */
const TeExpr *formula_number(Op *op, const TeExpr *x, TeOp how, double number);
const TeExpr *formula_product(Op *op, const TeExpr *a, const TeExpr *b);
const TeExpr *formula_square(Op *op, const TeExpr *x);
const TeExpr *formula_reciprocal(Op *op, const TeExpr *x);
/* 1 or -1; a zero or a NaN is its own sign. */
const TeExpr *formula_sign(Op *op, const TeExpr *x);

/* A stage that applies a formula, or one operation, to each element. */
Node *formula_map(Op *op, const TeExpr *(*formula)(Op *op, const TeExpr *x), const Node *x);
Node *formula_apply(Op *op, TeOp function, const Node *x);

/* The `build` of a row that has a `formula`. */
MUST_USE tn_status formula_build(Op *op);
