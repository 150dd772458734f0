/* The common ways for a stage to read a node: making them, and recognising them. */
#pragma once

#include "graph/graph.h"

/* Sets indices[N] to axis N. */
void access_axes(Graph *graph, int count, const TeExpr *indices[]);
const TeExpr *access_at(Graph *graph, const Node *node, const TeExpr *const indices[]);
/* Reads `node` from a stage of `rank` dimensions, by NumPy's rule for broadcasting. */
const TeExpr *access_broadcast(Graph *graph, const Node *node, int rank);
/* A stage that reads dimension order[N] of `node` as its dimension N. */
Node *access_transpose(Graph *graph, Node *node, const int order[]);

/* Whether `expr` is a load in which each dimension longer than 1 has an axis of its own as its index. */
bool access_is_plain(const Graph *graph, const TeExpr *expr);
/* Whether `expr`, in a stage of this shape, loads the same element of a node of the same shape. */
bool access_is_identity(const Graph *graph, const TeExpr *expr, const SymShape *shape);
/* Whether `expr` is a plain load that reads each element exactly once in the whole of `reader`. */
bool access_is_one_to_one(const Graph *graph, const TeExpr *expr, const Node *reader);

/* Whether `expr` loads only constants, and uses no open size. */
bool access_is_constant(const Graph *graph, const TeExpr *expr);
/* Whether `expr`, a float, is a literal or a plain load of a constant, with no infinity or NaN. Arithmetic
 * may be regrouped around it. */
bool access_is_finite(const Graph *graph, const TeExpr *expr);
/* The value of a literal, or of a constant with one element. NaN for any other expression. */
double access_scalar(const Graph *graph, const TeExpr *expr);
/* Computes now an expression of constants in a stage of this shape, and returns what reads the result. Any
 * other expression comes back as it is. */
const TeExpr *access_fold_constant(Graph *graph, const SymShape *shape, const TeExpr *expr);
/* The load inside a stage that pads with zeros, or null. */
const TeExpr *access_zero_padded(const Node *node);
/* A cast's operand, or else `expr`. */
const TeExpr *access_before_cast(const TeExpr *expr);

/* `index + offset`, written as a difference if the offset is never positive. */
const TeExpr *access_offset(Arena *arena, const TeExpr *index, Size offset);

/* An index that is an axis plus a size. */
typedef struct {
    int axis;
    Size offset;
} Shift;

bool access_shift(const TeExpr *index, Shift *shift);
/* `load` with axis N replaced by values[N], and the sizes in each shift added up. */
const TeExpr *access_substitute(Graph *graph, const TeExpr *load, const TeExpr *const values[]);
/* Whether `expr` is a one-to-one load of a node, or of a slice of it. */
bool access_reads_once(const TeExpr *expr, const Node *reader);

/* A contraction: a sum of products of data and constant weights, as in a convolution or a dense layer. Both
 * members are loads, before any widening cast, and that of the weights is plain. */
typedef struct {
    const TeExpr *data, *weights;
} Contraction;

bool access_contraction(const Graph *graph, const Node *node, Contraction *contraction);
/* The largest magnitude among a contraction's weights. NaN unless the node is a contraction whose weights
 * look trained, as te/weights.h defines that. */
double access_largest_trained_weight(const Graph *graph, const Node *node);
