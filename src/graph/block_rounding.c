#include "graph/block_rounding.h"

#include "base/integer.h"
#include "graph/access.h"
#include "graph/quantised.h"

#include <float.h>

enum { LARGEST_STEP = 127 };

static Node *map(Graph *graph, const SymShape *shape, const TeExpr *body) {
    return graph_compute(graph, shape, (Stage){.body = body});
}

/* Cuts the rows to this length, or fills them up with zeros. */
static Node *with_row_length(Graph *graph, Node *x, int64_t length) {
    Arena *arena = graph->arena;
    int last = x->shape.rank - 1;
    const TeExpr *indices[SHAPE_MAX_RANK];
    access_axes(graph, x->shape.rank, indices);
    const TeExpr *value = access_at(graph, x, indices);
    if (length > size_value(x->shape.dims[last]))
        value = te_select(arena, te_binary(arena, TE_LT, indices[last], te_size(arena, x->shape.dims[last])),
                          value, te_number(arena, x->type, 0));

    SymShape shape = x->shape;
    shape.dims[last] = size_of(length);
    return map(graph, &shape, value);
}

/* Of each run along the last dimension, which stays with length 1. */
static Node *largest_magnitudes(Graph *graph, const Node *blocks) {
    int last = blocks->shape.rank - 1;
    const TeExpr *indices[SHAPE_MAX_RANK];
    access_axes(graph, last, indices);
    indices[last] = te_axis(graph->arena, last + 1);

    SymShape shape = blocks->shape;
    shape.dims[last] = size_of(1);
    return graph_compute(graph, &shape,
                         (Stage){.body = te_unary(graph->arena, TE_ABS, access_at(graph, blocks, indices)),
                                 .reduce_count = 1,
                                 .reduce_extents = {blocks->shape.dims[last]},
                                 .reducer = TE_MAX});
}

Node *graph_round_in_blocks(Graph *graph, Node *x, int64_t block) {
    Arena *arena = graph->arena;
    int last = x->shape.rank - 1, rank = last + 2;
    int64_t length = size_value(x->shape.dims[last]), count = ceil_div(length, block);
    graph->label = "quantize";
    Node *padded = with_row_length(graph, x, count * block);
    SymShape split = x->shape;
    split.rank = rank;
    split.dims[last] = size_of(count);
    split.dims[last + 1] = size_of(block);
    Node *blocks = graph_reshape(graph, padded, &split), *peaks = largest_magnitudes(graph, blocks);

    /* The factor stays finite: a block of zeros, or of nearly subnormal values, then takes fewer steps. */
    const TeExpr *steps = te_number(arena, DTYPE_F32, LARGEST_STEP);
    const TeExpr *peak = te_binary(arena, TE_MAX, access_broadcast(graph, peaks, rank),
                                   te_number(arena, DTYPE_F32, (double)FLT_MIN * LARGEST_STEP));
    Node *scales = map(graph, &peaks->shape, te_binary(arena, TE_DIV, peak, steps));
    Node *factors = map(graph, &peaks->shape, te_binary(arena, TE_DIV, steps, peak));
    const TeExpr *scaled = te_binary(arena, TE_MUL, access_broadcast(graph, blocks, rank),
                                     access_broadcast(graph, factors, rank));
    Node *integers = graph_compute(
        graph, &split,
        (Stage){.body = te_cast(arena, DTYPE_I8, te_unary(arena, TE_ROUND, scaled)), .is_quantiser = true});
    integers = with_row_length(graph, graph_reshape(graph, integers, &padded->shape), length);

    const TeExpr *indices[SHAPE_MAX_RANK], *zero = te_index(arena, 0);
    access_axes(graph, rank, indices);
    for (int d = 0; d < last; d++)
        indices[d] = size_is(x->shape.dims[d], 1) ? zero : indices[d];
    indices[last] = count > 1 ? te_binary(arena, TE_DIV, indices[last], te_index(arena, block)) : zero;
    indices[last + 1] = zero;
    Quantised rounded = {access_broadcast(graph, integers, last + 1),
                         .scale = access_at(graph, scales, indices)};
    return map(graph, &x->shape, quantised_to_value(arena, &rounded));
}
