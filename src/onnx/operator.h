/* The operator table. Each family in operators/ has a file, and each operator a row there. */
#pragma once

#include "onnx/op.h"

enum { ANY_COUNT = G_MAXINT };

struct Operator {
    const char *name;
    int least_inputs, most_inputs;
    TeOperands takes; /* the type of the first input; f16 and bf16 numbers are computed in f32 */
    int alike;        /* how many inputs, from the first on, have that type */
    tn_status (*build)(Op *op);

    /* For rows that share a `build`. */
    TeOp te_op;
    const TeExpr *(*formula)(Op *op, const TeExpr *x);
};

/* Each ends with a row without a name. */
extern const Operator ACTIVATION_OPERATORS[], ATTENTION_OPERATORS[], CONVOLUTION_OPERATORS[],
    CUMULATIVE_OPERATORS[], DETERMINANT_OPERATORS[], EINSUM_OPERATORS[], ELEMENTWISE_OPERATORS[],
    GATHER_OPERATORS[], IMAGE_OPERATORS[], LINEAR_ATTENTION_OPERATORS[], LOSS_OPERATORS[], MASK_OPERATORS[],
    MATRIX_OPERATORS[], MOVEMENT_OPERATORS[], NORMALIZATION_OPERATORS[], POOLING_OPERATORS[],
    QUANTISATION_OPERATORS[], RECURRENT_OPERATORS[], REDUCTION_OPERATORS[], REGION_OPERATORS[],
    RESIZE_OPERATORS[], SAMPLING_OPERATORS[], SCATTER_OPERATORS[], SELECTION_OPERATORS[], SHAPE_OPERATORS[],
    SIGNAL_OPERATORS[], SORTING_OPERATORS[], TRANSPOSED_OPERATORS[], TRIGONOMETRY_OPERATORS[],
    UNPOOLING_OPERATORS[];
/* All of those, and then a null. */
extern const Operator *const OPERATOR_FAMILIES[];

/* Null if it is not supported. */
const Operator *operator_find(const char *name);

/* Checks the node against its row, and fills its outputs. */
MUST_USE tn_status operator_build(const Operator *row, Op *op);
