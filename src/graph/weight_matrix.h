/* A constant matrix as the model's file gives it: floats, or integers with a scale for each block. */
#pragma once

#include "graph/graph.h"

typedef struct {
    const Node *values; /* a constant of rank 2 */
    int along;          /* its dimension that holds the terms of a sum; the other holds the columns */
    int bits;           /* of integers; 0 for floats */
    /* Of integers: expressions in the two dimensions of `values`. The zero point may be null. */
    const TeExpr *scale, *zero;
    int64_t block; /* the terms that share them */
} WeightMatrix;

/* Widens f16 or bf16 to f32. A large matrix is not folded, so that its readers can keep it narrow. */
Node *weight_matrix_widen(Graph *graph, Node *node);
/* The constant that such a stage widens, or null. */
Node *weight_matrix_before_widening(const Graph *graph, const Node *node);

/* Whether `node` is a large matrix of floats, or one of integers that have under 8 bits or come in blocks
 * along dimension `along`. It looks through transposes. */
bool weight_matrix_find(const Graph *graph, const Node *node, int along, WeightMatrix *matrix);

int64_t weight_matrix_columns(const WeightMatrix *matrix);
int64_t weight_matrix_terms(const WeightMatrix *matrix);
/* The value of its `scale` or its `zero`, or 0 for a null one. */
double weight_matrix_parameter(const Graph *graph, const WeightMatrix *matrix, const TeExpr *parameter,
                               int64_t column, int64_t term);

/* Of floats: bf16 or f16 if they are f32 and all are exact in that type, and otherwise their own. */
DType weight_matrix_exact_type(const WeightMatrix *matrix);

/* Whether both hold the same numbers in the same form, whichever way round they lie. */
bool weight_matrix_equal(const Graph *graph, const WeightMatrix *a, const WeightMatrix *b);
