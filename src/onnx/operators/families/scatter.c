/* Indexed updates. A stage cannot write where an index says, so each element of the result finds its updates
 * instead: in a box or a table when the indices are constant, and otherwise by looking at all of them. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"

/* This many comparisons of indices take seconds in each run, so a scatter that needs more is refused. */
static const double MAX_COMPARISONS = 0x1p34;
/* A table has a column for each update of the busiest slot. Beyond this, a few busy slots make it mostly
 * empty. */
static const double MAX_TABLE_ENTRIES = 0x1p26;

typedef struct {
    const char *name;
    TeOp reducer; /* TE_SELECT keeps the last update */
    bool averages;
} ScatterReduction;

static const ScatterReduction REDUCTIONS[] = {
    {"none", TE_SELECT, false}, {"add", TE_ADD, false}, {"mul", TE_MUL, false},
    {"max", TE_MAX, false},     {"min", TE_MIN, false}, {"mean", TE_ADD, true},
};

/* Every scatter in one form: update [p, u, s] goes to [p, targets[p, u, s], s]. */
typedef struct {
    Node *data, *updates;
    Node *targets; /* i32, and -1 for nowhere; its last dimension is 1 if whole rows move */
    ScatterReduction reduction;

    /* The candidates for an element of the result, along axis 3. */
    SymShape slots; /* the data's shape, with the last dimension of the targets */
    Size candidate_count;
    const TeExpr *candidate, *is_hit; /* an update's number, and whether it goes to this element */
} Scatter;

static tn_status read_reduction(Op *op, ScatterReduction *reduction) {
    const char *name = op_string(op, "reduction", "none");
    DType type = op->inputs[0]->type;
    if (op->inputs[2]->type != type)
        return error_set(op->err, "its data and updates must have the same type");
    for (size_t i = 0; i < G_N_ELEMENTS(REDUCTIONS); i++) {
        *reduction = REDUCTIONS[i];
        if (g_str_equal(name, reduction->name) && !(reduction->averages && type == DTYPE_BOOL))
            return TN_OK;
    }
    return error_set(op->err, "the reduction \"%s\" is not supported on %s", name, dtype_info(type)->name);
}

/* At the stage's element, or at its row if whole rows move. */
static const TeExpr *at_slot(Op *op, const Node *node, const TeExpr *middle, const TeExpr *column) {
    const TeExpr *last = size_is(node->shape.dims[2], 1) ? te_index(op->arena, 0) : expr_axis(op, 2);
    return EXPR_AT(op, node, expr_axis(op, 0), middle, last, column);
}

/* The slot that an element of constant targets names, or -1. */
static int64_t slot_of(const Scatter *scatter, int64_t element) {
    Shape shape = sym_shape_value(&scatter->targets->shape);
    const int64_t *dims = shape.dims, target = node_element(scatter->targets, element).integer;
    return target < 0
               ? -1
               : (element / (dims[1] * dims[2]) * size_value(scatter->slots.dims[1]) + target) * dims[2] +
                     element % dims[2];
}

/* Lists each slot's updates at compile time, unless the table would be too large. */
static bool tabulate_candidates(Op *op, Scatter *scatter) {
    if (scatter->targets->kind != NODE_CONSTANT || !sym_shape_is_fixed(&scatter->slots) ||
        !sym_shape_is_fixed(&scatter->targets->shape) ||
        sym_shape_typical_elements(&scatter->slots) > MAX_TABLE_ENTRIES)
        return false;
    Shape shape = sym_shape_value(&scatter->targets->shape);
    int64_t slots = size_value(sym_shape_elements(&scatter->slots)), count = shape_elements(&shape),
            width = 1;

    g_autofree int32_t *hits = g_new0(int32_t, slots);
    for (int64_t i = 0; i < count && scatter->reduction.reducer != TE_SELECT; i++) {
        int64_t slot = slot_of(scatter, i);
        if (slot >= 0 && ++hits[slot] > width)
            width++;
    }
    if ((double)slots * (double)width > MAX_TABLE_ENTRIES)
        return false;

    g_autofree int32_t *table = g_new(int32_t, slots *width);
    for (int64_t i = 0; i < slots * width; i++)
        table[i] = -1;
    for (int64_t i = 0; i < count; i++) {
        int64_t slot = slot_of(scatter, i);
        if (slot >= 0)
            table[slot * width + (width > 1 ? --hits[slot] : 0)] =
                (int32_t)(i / shape.dims[2] % shape.dims[1]);
    }

    SymShape table_shape = scatter->slots;
    table_shape.dims[table_shape.rank++] = size_of(width);
    const TeExpr *entry =
        at_slot(op, compose_constant(op, DTYPE_I32, &table_shape, table), expr_axis(op, 1), expr_axis(op, 3));
    scatter->candidate_count = size_of(width);
    scatter->candidate = expr_clamp(op, entry, size_of(shape.dims[1]));
    scatter->is_hit = expr_with(op, entry, TE_GE, 0);
    return true;
}

static tn_status search_candidates(Op *op, Scatter *scatter) {
    const SymShape *searched =
        scatter->reduction.reducer == TE_SELECT ? &scatter->slots : &scatter->data->shape;
    scatter->candidate_count = scatter->updates->shape.dims[1];
    double comparisons =
        sym_shape_typical_elements(searched) * (double)size_typical_extent(scatter->candidate_count);
    if (comparisons > MAX_COMPARISONS) {
        error_format(op->err,
                     "finding its updates would take %.2g comparisons in each run, above the limit of %.2g",
                     comparisons, MAX_COMPARISONS);
        return error_hint(op->err,
                          "fix its indices with --const, or cut the model before this node with --output");
    }
    scatter->candidate = expr_axis(op, 3);
    scatter->is_hit = expr_binary(op, at_slot(op, scatter->targets, scatter->candidate, NULL), TE_EQ,
                                  te_cast(op->arena, DTYPE_I32, expr_axis(op, 1)));
    return TN_OK;
}

static Node *reduce_hits(Op *op, const Scatter *scatter, const SymShape *shape, TeOp reducer,
                         const TeExpr *term) {
    const TeExpr *body = te_select(op->arena, scatter->is_hit, term, expr_identity(op, reducer, term->type));
    return compose_reduce(op, shape, reducer, scatter->candidate_count, body);
}

static Node *replace(Op *op, const Scatter *scatter) {
    const Node *last =
        reduce_hits(op, scatter, &scatter->slots, TE_MAX, te_cast(op->arena, DTYPE_I32, scatter->candidate));
    const TeExpr *winner = at_slot(op, last, expr_axis(op, 1), NULL);
    const TeExpr *update =
        expr_along(op, scatter->updates, 1, expr_clamp(op, winner, scatter->updates->shape.dims[1]));
    return op_map(op, &scatter->data->shape,
                  te_select(op->arena, expr_with(op, winner, TE_GE, 0), update, op_load(op, scatter->data)));
}

/* Reduces `value how count` over an element's data and updates; without a count, the values themselves. */
static Node *accumulate(Op *op, const Scatter *scatter, TeOp how, const TeExpr *count) {
    const TeExpr *own = op_load(op, scatter->data),
                 *update = expr_along(op, scatter->updates, 1, scatter->candidate);
    if (count) {
        own = expr_binary(op, own, how, count);
        update = expr_binary(op, update, how, count);
    }
    const SymShape *shape = &scatter->data->shape;
    const Node *total = reduce_hits(op, scatter, shape, scatter->reduction.reducer, update);
    return op_map(op, shape, expr_binary(op, own, scatter->reduction.reducer, op_load(op, total)));
}

/* Dividing before adding cannot overflow. Integers round down, so their remainders are added up too. */
static Node *average(Op *op, const Scatter *scatter) {
    DType type = scatter->data->type;
    const Node *hits = reduce_hits(op, scatter, &scatter->slots, TE_ADD, te_number(op->arena, DTYPE_I32, 1));
    const TeExpr *others = expr_with(op, at_slot(op, hits, expr_axis(op, 1), NULL), TE_MAX, 0);
    const TeExpr *count = expr_with(op, te_cast(op->arena, type, others), TE_ADD, 1);
    Node *quotients = accumulate(op, scatter, TE_DIV, count);
    if (dtype_info(type)->is_float)
        return quotients;
    const TeExpr *rest = expr_binary(op, op_load(op, accumulate(op, scatter, TE_MOD, count)), TE_DIV, count);
    return op_map(op, &quotients->shape, expr_binary(op, op_load(op, quotients), TE_ADD, rest));
}

static Node *for_arithmetic(Op *op, const Scatter *scatter, Node *node) {
    if (node->type == DTYPE_BOOL)
        return op_cast(op, node, DTYPE_I32);
    bool needs_room =
        scatter->reduction.averages && !dtype_info(node->type)->is_float && node->type != DTYPE_U64;
    return needs_room ? op_cast(op, node, DTYPE_I64) : compose_widen(op, node);
}

static tn_status finish(Op *op, Scatter *scatter) {
    scatter->slots = scatter->data->shape;
    scatter->slots.dims[2] = scatter->targets->shape.dims[2];
    if (!op_assume_at_most(op, scatter->slots.dims[1], size_of(G_MAXINT32)) ||
        !op_assume_at_most(op, scatter->updates->shape.dims[1], size_of(G_MAXINT32)))
        return error_set(op->err, "it has more than %d updates, or places for them", G_MAXINT32);
    if (!tabulate_candidates(op, scatter))
        TRY(search_candidates(op, scatter));
    Node *result = NULL;
    if (scatter->reduction.reducer == TE_SELECT) {
        result = replace(op, scatter);
    } else {
        scatter->data = for_arithmetic(op, scatter, scatter->data);
        scatter->updates = for_arithmetic(op, scatter, scatter->updates);
        result = scatter->reduction.averages ? average(op, scatter) : accumulate(op, scatter, TE_ADD, NULL);
    }
    op->outputs[0] =
        graph_reshape(op->graph, op_cast(op, result, op->inputs[0]->type), &op->inputs[0]->shape);
    return TN_OK;
}

/* Checks indices along a dimension, and counts all from its start. */
static tn_status positions_of(Op *op, Node *indices, Size length, Node **result) {
    TRY(compose_checked(op, indices, size_times(length, -1), length, &indices));
    *result = op_map(op, &indices->shape, expr_wrap(op, op_load(op, indices), length));
    return TN_OK;
}

/* `node` grown to `shape` with a number. */
static Node *fill_up(Op *op, const Node *node, const SymShape *shape, double number) {
    const TeExpr *inside = te_number(op->arena, DTYPE_BOOL, 1);
    for (int d = 0; d < shape->rank; d++)
        inside = op_within(op, inside, d, shape->dims[d], size_of(0), node->shape.dims[d]);
    return op_map(op, shape,
                  te_select(op->arena, inside, op_load(op, node), te_number(op->arena, node->type, number)));
}

/* Whether indices are the same along all axes after `axis`, as they are after an Expand. */
static bool moves_rows(Op *op, Node *indices, int axis) {
    if (indices->kind != NODE_CONSTANT)
        return indices->kind == NODE_STAGE && indices->stage.body->axes >> (axis + 1) == 0;
    int64_t row = size_value(compose_around(op, indices, axis)->shape.dims[2]);
    for (int64_t i = 0, count = node_element_count(indices); i < count; i++)
        if (node_element(indices, i).integer != node_element(indices, i - i % row).integer)
            return false;
    return true;
}

static tn_status build_scatter_elements(Op *op) {
    Node *data = op->outputs[0] = op->inputs[0], *indices = op->inputs[1];
    Scatter scatter = {0};
    int axis = 0;
    TRY(read_reduction(op, &scatter.reduction));
    TRY(op_axis(op, op_int(op, "axis", 0), data->shape.rank, &axis));
    TRY(compose_require_shape(op, 2, &indices->shape));
    if (indices->shape.rank != data->shape.rank)
        return error_set(op->err, "its indices must have its data's rank");

    SymShape full = data->shape;
    full.dims[axis] = indices->shape.dims[axis];
    TRY(op_check_shape(op, &full));
    for (int d = 0; d < full.rank; d++)
        if (!op_assume_at_most(op, indices->shape.dims[d], full.dims[d]))
            return error_set(op->err, "its indices are longer than its data in dimension %d", d);
    if (sym_shape_is_empty(&indices->shape))
        return TN_OK;

    scatter.data = compose_around(op, data, axis);
    scatter.updates = compose_around(op, fill_up(op, op->inputs[2], &full, 0), axis);
    if (sym_shape_equal(&full, &indices->shape) && moves_rows(op, indices, axis)) {
        for (int d = axis + 1; d < full.rank; d++)
            full.dims[d] = size_of(1);
        indices = indices->kind == NODE_STAGE ? graph_compute(op->graph, &full, indices->stage)
                                              : op_map(op, &full, op_load(op, indices));
    }
    TRY(positions_of(op, indices, data->shape.dims[axis], &indices));
    scatter.targets = compose_around(op, fill_up(op, op_cast(op, indices, DTYPE_I32), &full, -1), axis);
    return finish(op, &scatter);
}

/* Evenly spaced positions along one dimension. */
typedef struct {
    int64_t start, step, count;
} Side;

/* Whether a constant vector walks a side, staying `repeats` times at each position, over and over. */
static bool find_side(const Node *positions, int64_t repeats, Side *side) {
    int64_t total = node_element_count(positions), start = node_element(positions, 0).integer;
    int64_t span = node_element(positions, total - 1).integer - start;
    int64_t step = span && repeats < total ? node_element(positions, repeats).integer - start : 1;
    if (span < 0 || step <= 0)
        return false;
    *side = (Side){start, step, span / step + 1};
    for (int64_t i = 0; i < total; i++)
        if (node_element(positions, i).integer != start + i / repeats % side->count * step)
            return false;
    return true;
}

/* An assignment to a slice is a select, with no table. Gives null for any other update. */
static Node *assign_box(Op *op, Node *const positions[], int width) {
    const Node *data = op->inputs[0];
    const TeExpr *inside = te_number(op->arena, DTYPE_BOOL, 1), *indices[SHAPE_MAX_RANK];
    access_axes(op->graph, data->shape.rank, indices);
    SymShape box = data->shape;
    int64_t repeats = 1;

    for (int d = width - 1; d >= 0; d--) {
        Side side;
        if (positions[d]->kind != NODE_CONSTANT || !find_side(positions[d], repeats, &side))
            return NULL;
        repeats *= side.count;
        box.dims[d] = size_of(side.count);
        const TeExpr *offset = op_affine(op, expr_axis(op, d), 1, -side.start);
        inside = op_within(op, inside, d, data->shape.dims[d], size_of(side.start),
                           size_of(side.start + (side.count - 1) * side.step + 1));
        inside = expr_binary(op, inside, TE_AND,
                             expr_with(op, expr_with(op, offset, TE_MOD, side.step), TE_EQ, 0));
        indices[d] = expr_with(op, offset, TE_DIV, side.step);
    }

    if (!size_equal(sym_shape_elements(&box), sym_shape_elements(&op->inputs[2]->shape)))
        return NULL;
    const TeExpr *update = access_at(op->graph, graph_reshape(op->graph, op->inputs[2], &box), indices);
    return op_map(op, &data->shape, te_select(op->arena, inside, update, op_load(op, data)));
}

static tn_status check_tuples(Op *op) {
    const SymShape *data = &op->inputs[0]->shape;
    SymShape updates = op->inputs[1]->shape;
    int64_t width = -1;
    if (updates.rank)
        TRY(op_fixed(op, updates.dims[--updates.rank], &width));
    if (width < 0 || width > data->rank || updates.rank + data->rank - width > SHAPE_MAX_RANK)
        return error_set(op->err, "its indices' last dimension does not fit its data's rank");
    for (int64_t d = width; d < data->rank; d++)
        updates.dims[updates.rank++] = data->dims[d];
    TRY(compose_require_indices(op, op->inputs[1]));
    return compose_require_shape(op, 2, &updates);
}

static tn_status build_scatter_nd(Op *op) {
    Node *data = op->outputs[0] = op->inputs[0], *positions[SHAPE_MAX_RANK];
    Scatter scatter = {0};
    TRY(read_reduction(op, &scatter.reduction));
    TRY(check_tuples(op));
    if (sym_shape_is_empty(&op->inputs[2]->shape))
        return TN_OK;

    Node *tuples = compose_around(op, op->inputs[1], op->inputs[1]->shape.rank - 1);
    Size one = size_of(1), count = tuples->shape.dims[0], slots = one, row = one;
    int width = (int)size_value(tuples->shape.dims[1]);
    const TeExpr *slot = te_index(op->arena, 0);
    for (int d = 0; d < width; d++) {
        TRY(positions_of(op, compose_slice(op, tuples, 1, size_of(d), one), data->shape.dims[d],
                         &positions[d]));
        slot = expr_binary(op, expr_with_size(op, slot, TE_MUL, data->shape.dims[d]), TE_ADD,
                           op_load(op, positions[d]));
        slots = size_mul(slots, data->shape.dims[d]);
    }
    if (scatter.reduction.reducer == TE_SELECT && (op->outputs[0] = assign_box(op, positions, width)))
        return TN_OK;

    for (int d = width; d < data->shape.rank; d++)
        row = size_mul(row, data->shape.dims[d]);
    Node *targets = op_map(op, &(SymShape){3, {count, one, one}}, te_cast(op->arena, DTYPE_I32, slot));
    scatter.targets = graph_reshape(op->graph, targets, &(SymShape){3, {one, count, one}});
    scatter.data = graph_reshape(op->graph, data, &(SymShape){3, {one, slots, row}});
    scatter.updates = graph_reshape(op->graph, op->inputs[2], &(SymShape){3, {one, count, row}});
    return finish(op, &scatter);
}

static tn_status build_tensor_scatter(Op *op) {
    Node *cache = op->outputs[0] = op->inputs[0], *update = op->inputs[1], *starts = op_input(op, 2);
    const char *mode = op_string(op, "mode", "linear");
    bool is_circular = g_str_equal(mode, "circular");
    int axis = 0;
    TRY(op_axis(op, op_int(op, "axis", -2), cache->shape.rank, &axis));
    if (axis == 0 || (!is_circular && !g_str_equal(mode, "linear")))
        return error_set(op->err, "its axis cannot be 0, and its mode must be linear or circular");

    SymShape shape = cache->shape;
    Size room = shape.dims[axis], length = shape.dims[axis] = size_min(update->shape.dims[axis], room);
    TRY(compose_require_shape(op, 1, &shape));
    TRY(compose_require_shape(op, 2, &(SymShape){1, {shape.dims[0]}}));
    if (sym_shape_is_empty(&shape))
        return TN_OK;

    const TeExpr *offset = expr_axis(op, axis);
    if (starts) {
        TRY(is_circular
                ? compose_require_indices(op, starts)
                : compose_checked(op, starts, size_of(0), size_plus(size_sub(room, length), 1), &starts));
        const TeExpr *start = te_cast(op->arena, DTYPE_I64, EXPR_AT(op, starts, expr_axis(op, 0)));
        offset =
            expr_binary(op, offset, TE_SUB, is_circular ? expr_with_size(op, start, TE_MOD, room) : start);
        offset = expr_wrap(op, offset, room);
    }
    const TeExpr *written = expr_along(op, update, axis, expr_clamp(op, offset, length));
    op->outputs[0] =
        op_map(op, &cache->shape,
               te_select(op->arena, expr_with_size(op, offset, TE_LT, length), written, op_load(op, cache)));
    return TN_OK;
}

const Operator SCATTER_OPERATORS[] = {
    {"Scatter", 3, 3, TE_TAKES_ANY, 1, .build = build_scatter_elements},
    {"ScatterElements", 3, 3, TE_TAKES_ANY, 1, .build = build_scatter_elements},
    {"ScatterND", 3, 3, TE_TAKES_ANY, 1, .build = build_scatter_nd,
     .needs_fixed = "its indices' last dimension"},
    {"TensorScatter", 2, 3, TE_TAKES_ANY, 2, .build = build_tensor_scatter},
    {0},
};
