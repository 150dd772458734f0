/* The activation functions that a recurrent operator names in its attributes. */
#pragma once

#include "onnx/operators/op.h"

typedef struct {
    const TeExpr *(*formula)(Op *op, const TeExpr *x, const TeExpr *alpha, const TeExpr *beta);
    float alpha, beta;
} Gate;

/* Fills `per_direction` gates for each direction in turn. `defaults` names those of one direction. */
MUST_USE tn_status gates_read(Op *op, const char *const defaults[], int per_direction, int directions,
                              Gate gates[]);
const TeExpr *gate_apply(Op *op, const Gate *gate, const TeExpr *x);
