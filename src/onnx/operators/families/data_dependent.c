/* Operators that pick elements by their values, so that the size of the result depends on data. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/routines.h"

/* The flat positions of a node's elements that are not zero: the first `count` of `positions`. */
static tn_status find_nonzero(Op *op, const Node *node, Node **positions, Size *count) {
    static const Routine POSITIONS = ROUTINE(positions);
    Size length = sym_shape_elements(&node->shape);
    Node *mask = op_map(op, &node->shape, te_cast(op->arena, DTYPE_BOOL, op_load(op, node))), *results[2];
    const TensorType types[] = {{DTYPE_I64, {1, {length}}}, {.type = DTYPE_I64}};
    graph_call_routine(op->graph, &(RoutineCall){&POSITIONS, &length, .size_count = 1}, &mask, 1, types, 2,
                       results);
    *positions = results[0];
    return routine_count(op, results[1], length, size_ceil_div(length, 2), count);
}

/* The first input and its axis. Without the attribute, that is the input flattened. */
static tn_status input_and_axis(Op *op, Node **x, int *axis) {
    *x = op->inputs[0];
    if (!op_attribute(op, "axis", ATTRIBUTE_INT))
        *x = graph_reshape(op->graph, *x, &(SymShape){1, {sym_shape_elements(&(*x)->shape)}});
    return op_axis(op, op_int(op, "axis", 0), (*x)->shape.rank, axis);
}

static Node *take(Op *op, const Node *x, int axis, const Node *positions, Size count) {
    SymShape shape = x->shape;
    shape.dims[axis] = count;
    return op_map(op, &shape, expr_along(op, x, axis, EXPR_AT(op, positions, expr_axis(op, axis))));
}

static tn_status build_non_zero(Op *op) {
    const SymShape *shape = &op->inputs[0]->shape;
    Node *positions = NULL;
    Size count, stride = size_of(1);
    TRY(find_nonzero(op, op->inputs[0], &positions, &count));

    const TeExpr *position = EXPR_AT(op, positions, expr_axis(op, 1)), *body = NULL;
    for (int d = shape->rank - 1; d >= 0; stride = size_mul(stride, shape->dims[d--])) {
        const TeExpr *index = expr_with_size(op, position, TE_DIV, stride);
        index = d > 0 ? expr_with_size(op, index, TE_MOD, shape->dims[d]) : index;
        body = body ? te_select(op->arena, expr_with(op, expr_axis(op, 0), TE_LE, d), index, body) : index;
    }
    return op_compute(op, &(SymShape){2, {size_of(shape->rank), count}},
                      (Stage){.body = body ? body : position}, &op->outputs[0]);
}

static tn_status build_compress(Op *op) {
    Node *x = NULL, *positions = NULL;
    int axis = 0;
    Size count;
    TRY(input_and_axis(op, &x, &axis));
    if (op->inputs[1]->type != DTYPE_BOOL || op->inputs[1]->shape.rank != 1)
        return error_set(op->err, "its condition must be a list of bool");

    /* As in ONNX Runtime, what the condition has beyond the axis is ignored. */
    Size length = size_min(op->inputs[1]->shape.dims[0], x->shape.dims[axis]);
    TRY(find_nonzero(op, compose_slice(op, op->inputs[1], 0, size_of(0), length), &positions, &count));
    op->outputs[0] = take(op, x, axis, positions, count);
    return TN_OK;
}

static tn_status build_unique(Op *op) {
    static const Routine UNIQUE = ROUTINE(unique);
    enum { FIRSTS, INVERSE, COUNTS, COUNT, RESULT_COUNT };
    Node *x = NULL, *results[RESULT_COUNT];
    int axis = 0;
    TRY(input_and_axis(op, &x, &axis));
    Node *keys = access_transpose(op->graph, compose_around(op, routine_sort_keys(op, x, false), axis),
                                  (int[]){1, 0, 2});

    Size length = x->shape.dims[axis], count;
    const Size sizes[] = {length, size_mul(keys->shape.dims[1], keys->shape.dims[2]),
                          size_of(dtype_info(keys->type)->bytes), size_of(op_int(op, "sorted", 1) != 0)};
    const TensorType list = {DTYPE_I64, {1, {length}}}, types[] = {list, list, list, {.type = DTYPE_I64}};
    RoutineCall call = {&UNIQUE, sizes, G_N_ELEMENTS(sizes),
                        .shared_bytes =
                            size_round_up(size_times(length, TUNED_SORT_BYTES), TUNED_ALIGNMENT_BYTES)};
    graph_call_routine(op->graph, &call, &keys, 1, types, RESULT_COUNT, results);
    TRY(routine_count(op, results[COUNT], length, size_ceil_div(length, 2), &count));

    Node *outputs[] = {take(op, x, axis, results[FIRSTS], count),
                       compose_slice(op, results[FIRSTS], 0, size_of(0), count), results[INVERSE],
                       compose_slice(op, results[COUNTS], 0, size_of(0), count)};
    for (int i = 0; i < MIN(op->output_count, (int)G_N_ELEMENTS(outputs)); i++)
        op->outputs[i] = outputs[i];
    return TN_OK;
}

const Operator DATA_DEPENDENT_OPERATORS[] = {
    {"Compress", 2, 2, TE_TAKES_ANY, 1, .build = build_compress},
    {"NonZero", 1, 1, TE_TAKES_ANY, 1, .build = build_non_zero},
    {"Unique", 1, 1, TE_TAKES_ANY, 1, .build = build_unique},
    {0},
};
