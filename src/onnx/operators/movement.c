/* Operators that copy elements from other indices. */
#include "base/integer.h"
#include "onnx/operator.h"

#include <inttypes.h>

/* A longer Concat is done in rounds, to keep each stage small. */
enum { MOST_CONCAT_PARTS = 16 };

static tn_status build_transpose(Op *op) {
    int rank = op->inputs[0]->shape.rank, order[SHAPE_MAX_RANK] = {0};
    Integers given = op_ints(op, "perm");
    uint32_t set = 0;
    TRY(op_axis_set(op, given, rank, &set));
    if (given.items && given.count != rank)
        return error_set(op->err, "its perm must list all %d axes", rank);
    for (int d = 0; d < rank; d++)
        TRY(op_axis(op, given.items ? given.items[d] : rank - 1 - d, rank, &order[d]));
    op->outputs[0] = access_transpose(op->graph, op->inputs[0], order);
    return TN_OK;
}

static tn_status build_expand(Op *op) {
    Integers dims;
    Shape shape;
    TRY(op_list(op, "shape", 1, &dims));
    TRY(op_shape_from(op, dims, &shape));
    TRY(op_broadcast(op, &op->inputs[0]->shape, &shape));
    op->outputs[0] = op_map(op, &shape, access_broadcast(op->graph, op->inputs[0], shape.rank));
    return TN_OK;
}

/* Narrows one dimension, and returns the index into what it was. */
static const TeExpr *slice_axis(Op *op, int axis, int64_t start, int64_t end, int64_t step, int64_t *length) {
    int64_t n = *length;
    start += start < 0 ? n : 0;
    end += end < 0 ? n : 0;
    start = step > 0 ? CLAMP(start, 0, n) : CLAMP(start, 0, n - 1);
    end = step > 0 ? CLAMP(end, 0, n) : CLAMP(end, -1, n - 1);
    step = CLAMP(step, -n - 1, n + 1);
    *length = n ? MAX(ceil_div(end - start, step), 0) : 0;
    return op_affine(op, te_axis(op->arena, axis), step, start);
}

static tn_status build_slice(Op *op) {
    Integers starts, ends, axes, steps;
    TRY(op_list(op, "starts", 1, &starts));
    TRY(op_list(op, "ends", 2, &ends));
    TRY(op_list(op, "axes", 3, &axes));
    TRY(op_list(op, "steps", 4, &steps));
    if (!starts.items || ends.count != starts.count || (axes.items && axes.count != starts.count) ||
        (steps.items && steps.count != starts.count))
        return error_set(op->err, "its starts, ends, axes and steps must have one length");
    Shape shape = op->inputs[0]->shape;
    uint32_t set = 0;
    TRY(op_axis_set(op, axes, shape.rank, &set));
    const TeExpr *indices[SHAPE_MAX_RANK];
    access_axes(op->graph, shape.rank, indices);
    for (int64_t i = 0; i < starts.count; i++) {
        int axis = 0;
        TRY(op_axis(op, axes.items ? axes.items[i] : i, shape.rank, &axis));
        int64_t step = steps.items ? steps.items[i] : 1;
        if (step == 0)
            return error_set(op->err, "a step is 0");
        indices[axis] = slice_axis(op, axis, starts.items[i], ends.items[i], step, &shape.dims[axis]);
    }
    op->outputs[0] = op_map(op, &shape, access_at(op->graph, op->inputs[0], indices));
    return TN_OK;
}

static const TeExpr *load_shifted(Op *op, const Node *node, int axis, int64_t offset) {
    const TeExpr *indices[SHAPE_MAX_RANK];
    access_axes(op->graph, node->shape.rank, indices);
    indices[axis] = op_affine(op, te_axis(op->arena, axis), 1, offset);
    return access_at(op->graph, node, indices);
}

static tn_status build_split(Op *op) {
    Shape shape = op->inputs[0]->shape;
    Integers sizes;
    int axis = 0;
    TRY(op_axis(op, op_int(op, "axis", 0), shape.rank, &axis));
    TRY(op_list(op, "split", 1, &sizes));
    if (op_int(op, "num_outputs", op->output_count) != op->output_count ||
        (sizes.items && sizes.count != op->output_count))
        return error_set(op->err, "it must have one output for each part");
    int64_t total = shape.dims[axis], even = ceil_div(total, op->output_count), offset = 0;
    for (int i = 0; i < op->output_count; i++) {
        int64_t size = shape.dims[axis] = sizes.items ? sizes.items[i] : MIN(even, total - offset);
        if (size < 0 || size > total - offset || (i == op->output_count - 1 && size != total - offset))
            return error_set(op->err, "its parts do not add up to %" PRId64, total);
        op->outputs[i] = op_map(op, &shape, load_shifted(op, op->inputs[0], axis, offset));
        offset += size;
    }
    return TN_OK;
}

static tn_status concatenate(Op *op, Node *const parts[], int count, int axis, Node **result) {
    Shape shape = parts[0]->shape;
    for (int i = 1; i < count; i++)
        shape.dims[axis] += parts[i]->shape.dims[axis];
    const TeExpr *body = NULL;
    int64_t end = shape.dims[axis];
    for (int i = count - 1; i >= 0; i--) {
        int64_t begin = end - parts[i]->shape.dims[axis];
        if (begin == end)
            continue;
        const TeExpr *load = load_shifted(op, parts[i], axis, -begin);
        const TeExpr *is_here =
            te_binary(op->arena, TE_LT, te_axis(op->arena, axis), te_index(op->arena, end));
        body = body ? te_select(op->arena, is_here, load, body) : load;
        end = begin;
    }
    return op_compute(op, &shape, (Stage){.body = body ? body : op_load(op, parts[0])}, result);
}

static tn_status build_concat(Op *op) {
    const Shape *first = &op->inputs[0]->shape;
    int axis = 0, count = op->input_count;
    TRY(op_axis(op, op_int(op, "axis", 1), first->rank, &axis));
    for (int i = 1; i < count; i++) {
        Shape shape = op->inputs[i]->shape;
        shape.dims[axis] = first->dims[axis];
        if (!shape_equal(&shape, first))
            return error_set(op->err, "its inputs may differ only in dimension %d", axis);
    }
    Node **parts = arena_copy(op->arena, op->inputs, (size_t)count * sizeof(Node *));
    for (; count > 1; count = (int)ceil_div(count, MOST_CONCAT_PARTS))
        for (int i = 0; i < count; i += MOST_CONCAT_PARTS)
            TRY(concatenate(op, parts + i, MIN(count - i, MOST_CONCAT_PARTS), axis,
                            &parts[i / MOST_CONCAT_PARTS]));
    op->outputs[0] = parts[0];
    return TN_OK;
}

/* Indices that are not known yet are checked when the model runs. */
static tn_status check_indices(const Op *op, const Node *indices, int64_t length) {
    if (indices->type != DTYPE_I32 && indices->type != DTYPE_I64)
        return error_set(op->err, "its indices must be i32 or i64");
    int64_t count = shape_elements(&indices->shape);
    if (length == 0 && count > 0)
        return error_set(op->err, "it indexes an empty dimension");
    for (int64_t i = 0; indices->kind == NODE_CONSTANT && i < count; i++) {
        int64_t index = node_element(indices, i).integer;
        if (index < -length || index >= length)
            return error_set(op->err, "index %" PRId64 " is out of range for length %" PRId64, index, length);
    }
    return TN_OK;
}

static tn_status build_gather(Op *op) {
    Arena *arena = op->arena;
    const Node *data = op->inputs[0], *picks = op->inputs[1];
    int axis = 0, added = picks->shape.rank - 1;
    TRY(op_axis(op, op_int(op, "axis", 0), data->shape.rank, &axis));
    TRY(check_indices(op, picks, data->shape.dims[axis]));
    Shape shape = {.rank = data->shape.rank + added};
    if (shape.rank > SHAPE_MAX_RANK)
        return shape_check(&shape, op->err);
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < data->shape.rank; d++) {
        if (d == axis)
            continue;
        int position = d < axis ? d : d + added;
        shape.dims[position] = data->shape.dims[d];
        indices[d] = te_axis(arena, position);
    }
    for (int d = 0; d < picks->shape.rank; d++)
        shape.dims[axis + d] = picks->shape.dims[d];
    const TeExpr *pick =
        picks->kind == NODE_CONSTANT && shape_elements(&picks->shape) == 1
            ? te_index(arena, node_element(picks, 0).integer)
            : te_cast(arena, DTYPE_I64, access_broadcast(op->graph, picks, axis + added + 1));
    indices[axis] = te_select(arena, te_binary(arena, TE_LT, pick, te_index(arena, 0)),
                              op_affine(op, pick, 1, data->shape.dims[axis]), pick);
    return op_compute(op, &shape, (Stage){.body = access_at(op->graph, data, indices)}, &op->outputs[0]);
}

static tn_status pad_value(Op *op, const TeExpr **value) {
    Node *given = op_input(op, 2);
    DType type = op->inputs[0]->type;
    *value = te_number(op->arena, type, op_float(op, "value", 0));
    if (!given || shape_elements(&given->shape) == 0)
        return TN_OK;
    if (given->type != type || shape_elements(&given->shape) != 1)
        return error_set(op->err, "its value must be one element of its data's type");
    *value = given->kind == NODE_CONSTANT ? te_literal(op->arena, type, node_element(given, 0))
                                          : op_load(op, graph_reshape(op->graph, given, &(Shape){0}));
    return TN_OK;
}

/* Brings an index that padding takes outside [0, length) back inside. */
static tn_status fold_index(Op *op, const char *mode, int64_t length, int64_t widest, const TeExpr **index) {
    Arena *arena = op->arena;
    const TeExpr *last = te_index(arena, length - 1), *zero = te_index(arena, 0);
    bool reflects = g_str_equal(mode, "reflect");
    if ((!reflects && !g_str_equal(mode, "edge")) || length == 0 || (reflects && widest >= length))
        return error_set(op->err, "the mode \"%s\" is not supported for these sizes", mode);
    if (reflects) {
        const TeExpr *mirrored = te_binary(arena, TE_SUB, te_index(arena, 2 * (length - 1)), *index);
        const TeExpr *negated = te_binary(arena, TE_SUB, zero, *index);
        *index = te_binary(arena, TE_MIN, te_binary(arena, TE_MAX, *index, negated), mirrored);
    }
    *index = te_binary(arena, TE_MIN, te_binary(arena, TE_MAX, *index, zero), last);
    return TN_OK;
}

static tn_status build_pad(Op *op) {
    const Node *x = op->inputs[0];
    const char *mode = op_string(op, "mode", "constant");
    const TeExpr *value = NULL, *inside = te_number(op->arena, DTYPE_BOOL, 1), *indices[SHAPE_MAX_RANK];
    Shape shape = x->shape;
    Integers pads, axes;
    uint32_t set = 0;
    TRY(op_list(op, "pads", 1, &pads));
    TRY(op_list(op, "axes", 3, &axes));
    TRY(op_axis_set(op, axes, shape.rank, &set));
    TRY(pad_value(op, &value));
    int64_t count = axes.items ? axes.count : shape.rank;
    if (pads.count != 2 * count)
        return error_set(op->err, "it needs two pads for each axis");
    access_axes(op->graph, shape.rank, indices);
    for (int64_t i = 0; i < count; i++) {
        int axis = 0;
        TRY(op_axis(op, axes.items ? axes.items[i] : i, shape.rank, &axis));
        int64_t before = pads.items[i], after = pads.items[count + i], length = shape.dims[axis];
        if (MAX(before, after) > SHAPE_MAX_ELEMENTS || MIN(before, after) < -length)
            return error_set(op->err, "its pads are out of range");
        shape.dims[axis] += before + after;
        indices[axis] = op_affine(op, te_axis(op->arena, axis), 1, -before);
        if (g_str_equal(mode, "constant"))
            inside = op_within(op, inside, axis, shape.dims[axis], before, before + length);
        else if (before < 0 || after < 0)
            return error_set(op->err, "negative pads are not supported in the mode \"%s\"", mode);
        else if (before || after)
            TRY(fold_index(op, mode, length, MAX(before, after), &indices[axis]));
    }
    Stage stage = {.body = te_select(op->arena, inside, access_at(op->graph, x, indices), value)};
    return op_compute(op, &shape, stage, &op->outputs[0]);
}

const Operator MOVEMENT_OPERATORS[] = {
    {"Concat", 1, ANY_COUNT, TE_TAKES_ANY, ANY_COUNT, .build = build_concat},
    {"Expand", 2, 2, TE_TAKES_ANY, 1, .build = build_expand},
    {"Gather", 2, 2, TE_TAKES_ANY, 1, .build = build_gather},
    {"Pad", 1, 4, TE_TAKES_ANY, 1, .build = build_pad},
    {"Slice", 1, 5, TE_TAKES_ANY, 1, .build = build_slice},
    {"Split", 1, 2, TE_TAKES_ANY, 1, .build = build_split},
    {"Transpose", 1, 1, TE_TAKES_ANY, 1, .build = build_transpose},
    {0},
};
