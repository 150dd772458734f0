/* The expressions that turn integers into values and back. The importer writes them and the passes recognise
 * them, both through these functions. */
#pragma once

#include "graph/graph.h"

/* value = (integer - zero) * scale. The expressions are in the axes of the stage that holds them. */
typedef struct {
    const TeExpr *operand; /* the integers, or the values to quantise */
    const TeExpr *zero;    /* of the integers' type; null for none */
    const TeExpr *scale;   /* f32; null for integers that only lose their zero point, in i32 */
} Quantised;

const TeExpr *quantised_to_value(Arena *arena, const Quantised *integers);
const TeExpr *quantised_from_value(Arena *arena, const Quantised *values, DType type);

/* Whether the node dequantises, or quantises, the whole of another node of its shape. The integers have 8
 * bits. */
bool quantised_is_dequantiser(const Graph *graph, const Node *node, Quantised *integers);
bool quantised_is_quantiser(const Graph *graph, const Node *node, Quantised *values);

/* Null if `zero` is a constant that is zero throughout. */
const TeExpr *quantised_unless_zero(const Graph *graph, const TeExpr *zero);

/* A stage of the values. Weights of 8 bits are not folded, so that a contraction can take their integers. */
Node *quantised_append_dequantiser(Graph *graph, const SymShape *shape, const Quantised *integers);
Node *quantised_append_quantiser(Graph *graph, const SymShape *shape, const Quantised *values, DType type);

/* Convert between i8 and u8 by adding or subtracting 128. Doing that to both the integers and the zero point
 * keeps the values. `shape` is the stage's. */
const TeExpr *quantised_flip(Arena *arena, const TeExpr *integer);
const TeExpr *quantised_flip_zero(Graph *graph, const SymShape *shape, const TeExpr *zero, DType type);
Quantised quantised_with_type(Graph *graph, const SymShape *shape, Quantised integers, DType type);

/* With axis N replaced by values[N]. */
Quantised quantised_substitute(Arena *arena, Quantised quantised, const TeExpr *const values[]);
/* The axes that the zero point and the scale use. */
uint32_t quantised_parameter_axes(const Quantised *quantised);
/* Whether the scale is a constant, positive and finite throughout. */
bool quantised_keeps_order(const Graph *graph, const Quantised *quantised);
