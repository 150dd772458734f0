/* What the quantised operators share. Each is written as its definition says, with a stage for each
 * conversion. The passes then find the sums of integers. */
#pragma once

#include "onnx/operators/op.h"

/* The inputs of QLinearConv and QLinearMatMul. */
enum {
    QLINEAR_A,
    QLINEAR_A_SCALE,
    QLINEAR_A_ZERO,
    QLINEAR_B,
    QLINEAR_B_SCALE,
    QLINEAR_B_ZERO,
    QLINEAR_Y_SCALE,
    QLINEAR_Y_ZERO,
    QLINEAR_BIAS
};

/* Integers of 8 bits, whose zero point may be null; or, without a scale, floats. */
typedef struct {
    Node *values, *scale, *zero;
} ScaledMatrix;

/* An input of 8 bits as i32, less its zero point. */
MUST_USE tn_status quantisation_centre(Op *op, int input, int zero_input, int along, Node **result);

/* A QLinear operator's output, from its sum in i32. Its two scales may run along these dimensions of that. */
MUST_USE tn_status quantisation_finish(Op *op, Node *sum, int a_along, int b_along);
