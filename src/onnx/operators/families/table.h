/* The table of all operators. Each file in this folder defines the rows of one family, as an array
 * NAME_OPERATORS that ends with {0}. operator.h says how to add an operator. */
#pragma once

#include "onnx/operators/operator.h"

/* A new file in this folder gets a line here, and one in src/onnx/meson.build. */
#define FOR_EACH_OPERATOR_FAMILY(X)                                                                          \
    X(ACTIVATION_OPERATORS)                                                                                  \
    X(ATTENTION_OPERATORS)                                                                                   \
    X(CAUSAL_CONV_OPERATORS)                                                                                 \
    X(CONTROL_FLOW_OPERATORS)                                                                                \
    X(CONV_TRANSPOSE_OPERATORS)                                                                              \
    X(CONVOLUTION_OPERATORS)                                                                                 \
    X(CUMULATIVE_OPERATORS)                                                                                  \
    X(DATA_DEPENDENT_OPERATORS)                                                                              \
    X(DEFORM_CONV_OPERATORS)                                                                                 \
    X(DETERMINANT_OPERATORS)                                                                                 \
    X(EINSUM_OPERATORS)                                                                                      \
    X(ELEMENTWISE_OPERATORS)                                                                                 \
    X(FOURIER_OPERATORS)                                                                                     \
    X(GATHER_OPERATORS)                                                                                      \
    X(GRID_SAMPLE_OPERATORS)                                                                                 \
    X(IMAGE_OPERATORS)                                                                                       \
    X(LINEAR_ATTENTION_OPERATORS)                                                                            \
    X(LOSS_OPERATORS)                                                                                        \
    X(MASK_OPERATORS)                                                                                        \
    X(MATRIX_OPERATORS)                                                                                      \
    X(MICROSOFT_ATTENTION_OPERATORS)                                                                         \
    X(MICROSOFT_BLOCK_WEIGHT_OPERATORS)                                                                      \
    X(MICROSOFT_FUSED_OPERATORS)                                                                             \
    X(MICROSOFT_GROUP_QUERY_OPERATORS)                                                                       \
    X(MICROSOFT_LAYER_NORM_OPERATORS)                                                                        \
    X(MICROSOFT_QUANTISED_OPERATORS)                                                                         \
    X(MOVEMENT_OPERATORS)                                                                                    \
    X(NORMALIZATION_OPERATORS)                                                                               \
    X(OPTIONAL_OPERATORS)                                                                                    \
    X(PAD_OPERATORS)                                                                                         \
    X(POOLING_OPERATORS)                                                                                     \
    X(QUANTISATION_OPERATORS)                                                                                \
    X(RANDOM_OPERATORS)                                                                                      \
    X(RECURRENT_OPERATORS)                                                                                   \
    X(REDUCTION_OPERATORS)                                                                                   \
    X(RESIZE_OPERATORS)                                                                                      \
    X(ROI_OPERATORS)                                                                                         \
    X(ROTARY_EMBEDDING_OPERATORS)                                                                            \
    X(SCAN_OPERATORS)                                                                                        \
    X(SCATTER_OPERATORS)                                                                                     \
    X(SEQUENCE_OPERATORS)                                                                                    \
    X(SEQUENCE_SPLIT_OPERATORS)                                                                              \
    X(SHAPE_OPERATORS)                                                                                       \
    X(SIGNAL_OPERATORS)                                                                                      \
    X(SLICE_OPERATORS)                                                                                       \
    X(SOFTMAX_OPERATORS)                                                                                     \
    X(SUPPRESSION_OPERATORS)                                                                                 \
    X(TOP_K_OPERATORS)                                                                                       \
    X(TRIGONOMETRY_OPERATORS)                                                                                \
    X(UNPOOLING_OPERATORS)

#define DECLARE_OPERATOR_FAMILY(rows) extern const Operator rows[];
FOR_EACH_OPERATOR_FAMILY(DECLARE_OPERATOR_FAMILY)
#undef DECLARE_OPERATOR_FAMILY

/* All of those arrays, and then a null. */
extern const Operator *const OPERATOR_FAMILIES[];

/* The row of a standard ONNX operator, or null if it is not supported. */
const Operator *operator_find(const char *name);
/* The same for an operator of any domain. */
const Operator *operator_find_in(const char *domain, const char *name);
