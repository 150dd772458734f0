#include "graph/access.h"

#include "te/weights.h"

#include <math.h>

void access_axes(Graph *graph, int count, const TeExpr *indices[]) {
    for (int axis = 0; axis < count; axis++)
        indices[axis] = te_axis(graph->arena, axis);
}

const TeExpr *access_at(Graph *graph, const Node *node, const TeExpr *const indices[]) {
    return te_load(graph->arena, node->id, node->type, node->shape.rank, indices);
}

const TeExpr *access_broadcast(Graph *graph, const Node *node, int rank) {
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < node->shape.rank; d++)
        indices[d] = size_is(node->shape.dims[d], 1) ? te_index(graph->arena, 0)
                                                     : te_axis(graph->arena, rank - node->shape.rank + d);
    return access_at(graph, node, indices);
}

Node *access_transpose(Graph *graph, Node *node, const int order[]) {
    SymShape shape = {.rank = node->shape.rank};
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < shape.rank; d++) {
        shape.dims[d] = node->shape.dims[order[d]];
        indices[order[d]] = te_axis(graph->arena, d);
    }
    return graph_compute(graph, &shape, (Stage){.body = access_at(graph, node, indices)});
}

static bool is_only_element(const TeExpr *index, Size length) {
    return size_is(length, 1) && index->op == TE_LITERAL && index->value.integer == 0;
}

bool access_is_plain(const Graph *graph, const TeExpr *expr) {
    if (expr->op != TE_LOAD)
        return false;
    uint32_t seen = 0;
    for (int d = 0; d < expr->count; d++) {
        const TeExpr *index = expr->args[d];
        if (is_only_element(index, graph_loaded(graph, expr)->shape.dims[d]))
            continue;
        if (index->op != TE_AXIS || (seen & index->axes))
            return false;
        seen |= index->axes;
    }
    return true;
}

bool access_is_identity(const Graph *graph, const TeExpr *expr, const SymShape *shape) {
    if (!access_is_plain(graph, expr) || !sym_shape_equal(&graph_loaded(graph, expr)->shape, shape))
        return false;
    for (int d = 0; d < expr->count; d++)
        if (expr->args[d]->op == TE_AXIS && expr->args[d]->index != d)
            return false;
    return true;
}

/* Whether a plain load covers every dimension in full. A slice that starts at 0 is plain too, but stops
 * short. */
static bool reads_all(const Graph *graph, const TeExpr *load, const Node *reader) {
    for (int d = 0; d < load->count; d++)
        if (load->args[d]->op == TE_AXIS && !size_equal(node_axis_extent(reader, load->args[d]->index),
                                                        graph_loaded(graph, load)->shape.dims[d]))
            return false;
    return true;
}

bool access_is_one_to_one(const Graph *graph, const TeExpr *expr, const Node *reader) {
    if (!access_is_plain(graph, expr) || !reads_all(graph, expr, reader))
        return false;
    for (int axis = 0; axis < reader->shape.rank + reader->stage.reduce_count; axis++)
        if (!size_is(node_axis_extent(reader, axis), 1) && !(expr->axes >> axis & 1))
            return false;
    return true;
}

bool access_is_constant(const Graph *graph, const TeExpr *expr) {
    for (int i = 0; expr->has_load && i < expr->count; i++)
        if (!access_is_constant(graph, expr->args[i]))
            return false;
    return !expr->has_size && (expr->op != TE_LOAD || graph_loaded(graph, expr)->kind == NODE_CONSTANT);
}

bool access_is_finite(const Graph *graph, const TeExpr *expr) {
    if (expr->op == TE_LITERAL)
        return isfinite(expr->value.real);
    if (!access_is_plain(graph, expr) || !access_is_constant(graph, expr))
        return false;
    const Node *constant = graph_loaded(graph, expr);
    for (int64_t i = node_element_count(constant) - 1; i >= 0; i--)
        if (!isfinite(node_element(constant, i).real))
            return false;
    return true;
}

const TeExpr *access_fold_constant(Graph *graph, const SymShape *shape, const TeExpr *expr) {
    if (expr->op == TE_LITERAL || !access_is_constant(graph, expr))
        return expr;
    SymShape own = *shape;
    for (int d = 0; d < own.rank; d++)
        if (!(expr->axes >> d & 1))
            own.dims[d] = size_of(1);
    return access_broadcast(graph, graph_compute(graph, &own, (Stage){.body = expr}), own.rank);
}

const TeExpr *access_zero_padded(const Node *node) {
    const TeExpr *body = node->stage.body;
    bool pads_with_zero = node->stage.is_padding && body->op == TE_SELECT && body->args[1]->op == TE_LOAD &&
                          body->args[2]->op == TE_LITERAL &&
                          dtype_to_double(body->type, body->args[2]->value) == 0;
    return pads_with_zero ? body->args[1] : NULL;
}

const TeExpr *access_before_cast(const TeExpr *expr) {
    return expr->op == TE_CAST ? expr->args[0] : expr;
}

const TeExpr *access_offset(Arena *arena, const TeExpr *index, Size offset) {
    Size negated = size_times(offset, -1);
    if (size_at_most(size_of(0), negated))
        return te_binary(arena, TE_SUB, index, te_size(arena, negated));
    return te_binary(arena, TE_ADD, index, te_size(arena, offset));
}

bool access_shift(const TeExpr *index, Shift *shift) {
    Size offset = size_of(0), step;
    for (; (index->op == TE_ADD || index->op == TE_SUB) && te_is_size(index->args[1], &step);
         index = index->args[0])
        offset = index->op == TE_ADD ? size_add(offset, step) : size_sub(offset, step);
    *shift = (Shift){index->index, offset};
    return index->op == TE_AXIS && size_is_valid(offset);
}

const TeExpr *access_substitute(Graph *graph, const TeExpr *load, const TeExpr *const values[]) {
    Arena *arena = graph->arena;
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < load->count; d++) {
        Shift shift;
        indices[d] = te_substitute(arena, load->args[d], values);
        if (access_shift(indices[d], &shift))
            indices[d] = access_offset(arena, te_axis(arena, shift.axis), shift.offset);
    }
    return te_load(arena, load->index, load->type, load->count, indices);
}

bool access_reads_once(const TeExpr *expr, const Node *reader) {
    uint32_t seen = 0;
    for (int d = 0; d < expr->count; d++) {
        Shift shift;
        if (expr->args[d]->op != TE_LITERAL && expr->args[d]->op != TE_SIZE &&
            (!access_shift(expr->args[d], &shift) || (seen & expr->args[d]->axes)))
            return false;
        seen |= expr->args[d]->axes;
    }
    for (int axis = 0; axis < reader->shape.rank + reader->stage.reduce_count; axis++)
        if (!size_is(node_axis_extent(reader, axis), 1) && !(seen >> axis & 1))
            return false;
    return true;
}

bool access_contraction(const Graph *graph, const Node *node, Contraction *contraction) {
    const TeExpr *body = node->stage.body;
    if (node->kind != NODE_STAGE || node->stage.reduce_count == 0 || node->stage.reducer != TE_ADD ||
        body->op != TE_MUL)
        return false;
    for (int side = 0; side < 2; side++) {
        const TeExpr *data = access_before_cast(body->args[side]),
                     *weights = access_before_cast(body->args[!side]);
        if (data->op == TE_LOAD && access_is_plain(graph, weights) && reads_all(graph, weights, node) &&
            graph_loaded(graph, weights)->kind == NODE_CONSTANT) {
            *contraction = (Contraction){data, weights};
            return true;
        }
    }
    return false;
}

double access_largest_trained_weight(const Graph *graph, const Node *node) {
    Contraction contraction;
    if (!access_contraction(graph, node, &contraction) || !dtype_info(contraction.weights->type)->is_float)
        return NAN;
    const Node *source = graph_loaded(graph, contraction.weights);
    Weights weights = {source->type, sym_shape_value(&source->shape), g_bytes_get_data(source->data, NULL),
                       .summed_dimensions = weights_summed_dimensions(contraction.weights, node->shape.rank)};
    WeightTraits traits = weights_classify(&weights);
    return traits.are_exact || isinf(traits.largest) ? NAN : traits.largest;
}

double access_scalar(const Graph *graph, const TeExpr *expr) {
    if (expr->op == TE_LITERAL)
        return dtype_to_double(expr->type, expr->value);
    const Node *node = access_is_plain(graph, expr) ? graph_loaded(graph, expr) : NULL;
    bool is_scalar = node && node->kind == NODE_CONSTANT && sym_shape_is_single(&node->shape);
    return is_scalar ? dtype_to_double(node->type, node_element(node, 0)) : NAN;
}
