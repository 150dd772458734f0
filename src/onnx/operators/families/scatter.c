/* Indexed updates. An assignment to a slice is a select, which fuses. For any other, a stage works out which
 * row of the data each row of updates goes to, and a routine moves them. A row may be one element. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/cache.h"
#include "onnx/operators/shared/coordinates.h"
#include "onnx/operators/shared/routines.h"

typedef struct {
    const char *name;
    tuned_reducer reducer;
    bool averages;
} ScatterReduction;

static const ScatterReduction REDUCTIONS[] = {
    {"none", TUNED_REPLACE, false}, {"add", TUNED_ADD, false}, {"mul", TUNED_MULTIPLY, false},
    {"max", TUNED_MAX, false},      {"min", TUNED_MIN, false}, {"mean", TUNED_ADD, true},
};

/* Every scatter in one form: row u of the updates goes to row targets[u] of the data. */
typedef struct {
    Node *data, *updates; /* matrices */
    Node *targets;        /* an i64 vector, with -1 for an index that is out of range */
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

static Node *combine(Op *op, Scatter scatter, tuned_reducer reducer) {
    const Size *dims = scatter.data->shape.dims;
    return routine_scatter(op, scatter.data, scatter.targets, scatter.updates, dims[0], dims[1], reducer);
}

/* The sum of `value how count` over an element's data and updates. `counts` is a column, by row of the data.
 */
static Node *add_shares(Op *op, Scatter scatter, TeOp how, Node *counts) {
    const TeExpr *count =
        EXPR_AT(op, counts, EXPR_AT(op, scatter.targets, expr_axis(op, 0)), te_index(op->arena, 0));
    scatter.data = op_combine(op, scatter.data, how, counts);
    scatter.updates =
        op_map(op, &scatter.updates->shape, expr_binary(op, op_load(op, scatter.updates), how, count));
    return combine(op, scatter, TUNED_ADD);
}

static Node *column_of_ones(Op *op, const Node *rows) {
    return op_map(op, &(SymShape){2, {rows->shape.dims[0], size_of(1)}}, te_index(op->arena, 1));
}

/* Dividing before adding cannot overflow. Integers round down, so their remainders are added up too. */
static Node *average(Op *op, Scatter scatter) {
    tuned_number number;
    scatter.data = routine_numbers(op, scatter.data, &number);
    scatter.updates = routine_numbers(op, scatter.updates, &number);
    Scatter ones = {column_of_ones(op, scatter.data), column_of_ones(op, scatter.updates), scatter.targets};
    Node *counts = op_cast(op, combine(op, ones, TUNED_ADD), scatter.data->type);

    Node *quotients = add_shares(op, scatter, TE_DIV, counts);
    if (dtype_info(quotients->type)->is_float)
        return quotients;
    return op_combine(op, quotients, TE_ADD,
                      op_combine(op, add_shares(op, scatter, TE_MOD, counts), TE_DIV, counts));
}

/* `at` has an index for each of the data's first `rank` dimensions, in a stage of the shape `rows`. The other
 * dimensions make up a row. */
static void scatter_rows(Op *op, ScatterReduction reduction, const SymShape *rows, const TeExpr *const at[],
                         int rank) {
    Node *data = op->inputs[0];
    const TeExpr *target = te_index(op->arena, 0), *is_inside = always(op);
    Size slots = size_of(1), width = size_of(1), count = sym_shape_elements(rows);
    for (int d = 0; d < rank; d++) {
        Size length = data->shape.dims[d];
        const TeExpr *position = at[d]->op == TE_AXIS ? at[d] : expr_wrap(op, at[d], length);
        if (at[d]->op != TE_AXIS)
            is_inside = both(op, is_inside, is_below(op, position, length));
        target = plus(op, by_size(op, target, TE_MUL, length), position);
        slots = size_mul(slots, length);
    }
    for (int d = rank; d < data->shape.rank; d++)
        width = size_mul(width, data->shape.dims[d]);

    Node *targets = op_map(op, rows, te_select(op->arena, is_inside, target, te_index(op->arena, -1)));
    Scatter scatter = {graph_reshape(op->graph, data, &(SymShape){2, {slots, width}}),
                       graph_reshape(op->graph, op->inputs[2], &(SymShape){2, {count, width}}),
                       graph_reshape(op->graph, targets, &(SymShape){1, {count}})};
    Node *result = reduction.averages ? average(op, scatter) : combine(op, scatter, reduction.reducer);
    op->outputs[0] = graph_reshape(op->graph, op_cast(op, result, data->type), &data->shape);
}

static tn_status check_indices(const Op *op, const Node *indices, Size length) {
    return compose_check_known(op, indices, size_times(length, -1), length);
}

/* Whether indices are the same along all axes after `axis`, as they are after an Expand. */
static bool moves_rows(Op *op, Node *indices, int axis) {
    g_assert(axis >= 0 && axis < SHAPE_MAX_RANK);
    if (indices->kind != NODE_CONSTANT)
        return indices->kind == NODE_STAGE && indices->stage.reduce_count == 0 &&
               indices->stage.body->axes >> (axis + 1) == 0;
    int64_t row = size_value(compose_around(op, indices, axis)->shape.dims[2]);
    for (int64_t i = 0, count = node_element_count(indices); i < count; i++)
        if (node_element(indices, i).integer != node_element(indices, i - i % row).integer)
            return false;
    return true;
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

/* An assignment to a slice, given the indices along each of the first `width` dimensions. Gives null for any
 * other update. */
static Node *assign_box(Op *op, Node *const columns[], int width) {
    const Node *data = op->inputs[0];
    const TeExpr *inside = te_number(op->arena, DTYPE_BOOL, 1), *indices[SHAPE_MAX_RANK];
    access_axes(op->graph, data->shape.rank, indices);
    SymShape box = data->shape;
    int64_t repeats = 1;

    for (int d = width - 1; d >= 0; d--) {
        Side side;
        if (columns[d]->kind != NODE_CONSTANT)
            return NULL;
        const Node *positions =
            op_map(op, &columns[d]->shape, expr_wrap(op, op_load(op, columns[d]), data->shape.dims[d]));
        if (positions->kind != NODE_CONSTANT || !find_side(positions, repeats, &side))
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

static tn_status build_scatter_elements(Op *op) {
    Node *data = op->outputs[0] = op->inputs[0], *indices = op->inputs[1];
    ScatterReduction reduction;
    int axis = 0, rank = data->shape.rank;
    TRY(read_reduction(op, &reduction));
    TRY(op_axis(op, op_int(op, "axis", 0), rank, &axis));
    TRY(compose_require_shape(op, 2, &indices->shape));
    if (indices->shape.rank != rank)
        return error_set(op->err, "its indices must have its data's rank");
    for (int d = 0; d < rank; d++)
        if (d != axis && !op_assume_at_most(op, indices->shape.dims[d], data->shape.dims[d]))
            return error_set(op->err, "its indices are longer than its data in dimension %d", d);
    TRY(check_indices(op, indices, data->shape.dims[axis]));
    if (sym_shape_is_empty(&indices->shape))
        return TN_OK;
    if (rank == 1 && reduction.reducer == TUNED_REPLACE && (op->outputs[0] = assign_box(op, &indices, 1)))
        return TN_OK;

    SymShape rows = indices->shape;
    while (rank - 1 > axis && size_equal(rows.dims[rank - 1], data->shape.dims[rank - 1]) &&
           moves_rows(op, indices, rank - 2))
        rows.dims[--rank] = size_of(1);
    if (rank < rows.rank && indices->kind == NODE_STAGE)
        indices = graph_compute(op->graph, &rows, indices->stage);

    const TeExpr *at[SHAPE_MAX_RANK];
    access_axes(op->graph, rank, at);
    at[axis] = op_load(op, indices);
    scatter_rows(op, reduction, &rows, at, rank);
    return TN_OK;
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
    Node *data = op->outputs[0] = op->inputs[0], *columns[SHAPE_MAX_RANK];
    ScatterReduction reduction;
    TRY(read_reduction(op, &reduction));
    TRY(check_tuples(op));
    if (sym_shape_is_empty(&op->inputs[2]->shape))
        return TN_OK;

    Node *tuples = compose_around(op, op->inputs[1], op->inputs[1]->shape.rank - 1);
    int width = (int)size_value(tuples->shape.dims[1]);
    const TeExpr *at[SHAPE_MAX_RANK];
    for (int d = 0; d < width; d++) {
        columns[d] = compose_slice(op, tuples, 1, size_of(d), size_of(1));
        TRY(check_indices(op, columns[d], data->shape.dims[d]));
        at[d] = op_load(op, columns[d]);
    }
    if (reduction.reducer != TUNED_REPLACE || !(op->outputs[0] = assign_box(op, columns, width)))
        scatter_rows(op, reduction, &(SymShape){3, {tuples->shape.dims[0], size_of(1), size_of(1)}}, at,
                     width);
    return TN_OK;
}

/* The starts may be null, or outside a circular cache. */
static tn_status scatter_in_place(Op *op, GraphState *state, CacheWrite write) {
    const TeExpr *start = te_index(op->arena, 0);
    if (write.starts)
        start = expr_with_size(op, te_cast(op->arena, DTYPE_I64, op_load(op, write.starts)), TE_MOD,
                               write.length);
    write.starts = op_map(op, &(SymShape){1, {write.rows->shape.dims[0]}}, start);
    return cache_write(op, state, &write, &op->outputs[0]);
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

    if (starts)
        TRY(is_circular
                ? compose_require_indices(op, starts)
                : compose_checked(op, starts, size_of(0), size_plus(size_sub(room, length), 1), &starts));
    GraphState *state = cache_find(op, cache, &shape);
    if (state)
        return scatter_in_place(op, state,
                                (CacheWrite){update, axis, room, starts,
                                             is_circular ? TUNED_PLACE_WRAPPING : TUNED_PLACE_KEEPING});

    const TeExpr *offset = expr_axis(op, axis);
    if (starts) {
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
