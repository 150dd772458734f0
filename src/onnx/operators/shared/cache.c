#include "onnx/operators/shared/cache.h"

#include "onnx/operators/shared/compose.h"

#include <math.h>

static const double MAX_F16 = 65504;

/* An operator may see a state of 16-bit floats as f32. */
GraphState *cache_find(const Op *op, const Node *past, const SymShape *rows) {
    const Graph *graph = op->graph;
    if (!past || sym_shape_is_empty(rows) || sym_shape_is_dynamic(rows))
        return NULL;
    if (past->kind == NODE_STAGE && past->stage.body->op == TE_CAST && past->input_count == 1)
        past = past->inputs[0];

    for (guint s = 0; s < graph->states->len; s++) {
        GraphState *state = &g_array_index(graph->states, GraphState, s);
        if (graph->inputs->pdata[state->input] == past && state->is_writable && !state->write)
            return state;
    }
    return NULL;
}

/* One infinite key or value would turn all later results into NaN, so finite values stay finite. */
static Node *saturate_to_f16(Op *op, const Node *rows) {
    Arena *arena = op->arena;
    const TeExpr *value = op_load(op, rows);
    const TeExpr *held = expr_binary(op, expr_binary(op, value, TE_MIN, te_number(arena, DTYPE_F32, MAX_F16)),
                                     TE_MAX, te_number(arena, DTYPE_F32, -MAX_F16));
    const TeExpr *is_finite =
        expr_binary(op, te_unary(arena, TE_ABS, value), TE_LT, te_number(arena, DTYPE_F32, INFINITY));
    return op_map(op, &rows->shape, te_select(arena, is_finite, held, value));
}

/* Of a dimension in memory, where `axis` is outermost. */
static int stored_position(int d, int axis) {
    return d == axis ? 0 : d + (d < axis);
}

static SymShape stored_shape(const SymShape *shape, int axis) {
    SymShape stored = {.rank = shape->rank};
    for (int d = 0; d < shape->rank; d++)
        stored.dims[stored_position(d, axis)] = shape->dims[d];
    return stored;
}

/* The source of a reshape that changes only later dimensions than this; otherwise the node. */
static Node *before_reshape(Node *node, int axis) {
    Node *source = node_storage(node);
    for (int d = 0; d <= axis; d++)
        if (d >= source->shape.rank || !size_equal(source->shape.dims[d], node->shape.dims[d]))
            return node;
    return source;
}

/* The new rows as the state holds them. Any reshape comes last, so that the other steps fuse with their
 * producer. */
static Node *stored_rows(Op *op, const GraphState *state, const CacheWrite *write) {
    Graph *graph = op->graph;
    Node *rows = before_reshape(write->rows, write->axis);
    if (state->type == DTYPE_F16 && ((const Node *)graph->inputs->pdata[state->input])->type == DTYPE_F32)
        rows = saturate_to_f16(op, rows);
    rows = state->type == rows->type ? rows : op_round(op, rows, state->type);

    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < rows->shape.rank; d++)
        indices[d] = expr_axis(op, stored_position(d, write->axis));
    SymShape own = stored_shape(&rows->shape, write->axis),
             shape = stored_shape(&write->rows->shape, write->axis);
    rows = graph_compute(graph, &own,
                         (Stage){.body = access_at(graph, rows, indices), .layout = LAYOUT_ROW_MAJOR});
    return graph_reshape(graph, rows, &shape);
}

tn_status cache_write(Op *op, GraphState *state, const CacheWrite *write, Node **result) {
    Graph *graph = op->graph;
    const char *label = graph->label;
    graph->label = "cache";
    Node *rows = stored_rows(op, state, write);
    TensorType stored = {state->type, rows->shape};
    stored.shape.dims[0] = write->length;
    TRY(op_check_shape(op, &stored.shape));
    Operation *operation = graph_add_operation(graph, OPERATION_WRITE);
    operation->write.axis = write->axis;
    operation->write.placement = write->placement;
    graph_add_operand(graph, rows);
    if (write->starts)
        graph_add_operand(graph, write->starts);
    state->write = operation;

    int from_stored[SHAPE_MAX_RANK];
    for (int d = 0; d < SHAPE_MAX_RANK; d++)
        from_stored[d] = stored_position(d, write->axis);
    *result = op_cast(op, access_transpose(graph, graph_add_result(graph, &stored), from_stored),
                      write->rows->type);
    graph->label = label;
    return TN_OK;
}

tn_status cache_concat(Op *op, Node *const parts[], int count, int axis, Node **result) {
    SymShape added = parts[0]->shape;
    added.dims[axis] = size_of(0);
    for (int i = 1; i < count; i++)
        added.dims[axis] = size_add(added.dims[axis], parts[i]->shape.dims[axis]);
    GraphState *state = cache_find(op, parts[0], &added);
    if (!state)
        return compose_concat(op, parts, count, axis, result);

    CacheWrite write = {.axis = axis, .length = size_add(parts[0]->shape.dims[axis], added.dims[axis])};
    TRY(compose_concat(op, parts + 1, count - 1, axis, &write.rows));
    return cache_write(op, state, &write, result);
}

tn_status cache_used_length(Op *op, Node *lengths, int64_t offset, Size capacity, Size *length) {
    Graph *graph = op->graph;
    char *key = arena_printf(op->arena, "longest %d", lengths->id);
    graph->label = "length";
    if (!g_hash_table_contains(graph->known_nodes, key))
        g_hash_table_insert(graph->known_nodes, key,
                            op_reduce(op, op_cast(op, lengths, DTYPE_I64), TE_MAX, 1));

    const TeExpr *longest = op_element(op, g_hash_table_lookup(graph->known_nodes, key), 0);
    longest =
        expr_with_size(op, expr_with(op, longest, TE_MAX, 1 - offset), TE_MIN, size_plus(capacity, -offset));
    TRY(op_read_size(op, expr_with(op, longest, TE_ADD, offset), capacity, size_ceil_div(capacity, 2),
                     length));
    *length = size_min(*length, capacity);
    return TN_OK;
}
