/* Operators whose result's shape depends on values. They work when those are known at compile time, as they
 * are in shape computations. */
#include "graph/operation.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "runtime/routine.h"

#include <math.h>

static tn_status require_known(const Op *op, int input) {
    if (op_require_constant(op, input) != TN_OK)
        return error_context(op->err, "data-dependent shapes are not supported");
    return op_require_fixed(op, &op->inputs[input]->shape, ~0U);
}

static Node *vector_of(Op *op, const int64_t values[], int64_t count) {
    return compose_constant(op, DTYPE_I64, &(SymShape){1, {size_of(count)}}, values);
}

/* The flat positions of a node's elements that are not zero: the first `count` of `positions`. */
static tn_status find_nonzero(Op *op, const Node *node, Node **positions, Size *count) {
    static const Routine POSITIONS = ROUTINE(positions);
    Size length = sym_shape_elements(&node->shape);
    Node *mask = op_map(op, &node->shape, te_cast(op->arena, DTYPE_BOOL, op_load(op, node))), *results[2];
    const TensorType types[] = {{DTYPE_I64, {1, {length}}}, {.type = DTYPE_I64}};
    graph_call_routine(op->graph, &(RoutineCall){&POSITIONS, &length, .size_count = 1}, &mask, 1, types, 2,
                       results);
    *positions = results[0];
    return op_read_size(op, op_element(op, results[1], 0), length, size_ceil_div(length, 2), count);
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
    TRY(find_nonzero(op, op->inputs[1], &positions, &count));
    op->outputs[0] = take(op, x, axis, positions, count);
    return TN_OK;
}

/* NaNs are equal, and come last. */
static int compare_values(DType type, Scalar a, Scalar b) {
    if (dtype_info(type)->is_float)
        return isnan(a.real) || isnan(b.real) ? !isnan(b.real) - !isnan(a.real)
                                              : (a.real > b.real) - (a.real < b.real);
    if (type == DTYPE_U64)
        return ((uint64_t)a.integer > (uint64_t)b.integer) - ((uint64_t)a.integer < (uint64_t)b.integer);
    return (a.integer > b.integer) - (a.integer < b.integer);
}

/* Two positions along the middle one of a constant's three axes, by the slices there. */
static int compare_slices(const void *left, const void *right, void *constant) {
    const Node *x = constant;
    Shape shape = sym_shape_value(&x->shape);
    const int64_t *dims = shape.dims, a = *(const int64_t *)left, b = *(const int64_t *)right;
    int order = 0;
    for (int64_t i = 0; i < dims[0] * dims[2] && order == 0; i++) {
        int64_t base = i / dims[2] * dims[1] * dims[2] + i % dims[2];
        order =
            compare_values(x->type, node_element(x, base + a * dims[2]), node_element(x, base + b * dims[2]));
    }
    return order;
}

static tn_status build_unique(Op *op) {
    Node *x = NULL;
    int axis = 0;
    TRY(require_known(op, 0));
    TRY(input_and_axis(op, &x, &axis));
    Node *slices = compose_around(op, x, axis);
    int64_t length = size_value(x->shape.dims[axis]), count = 0;
    if (length > MIN(node_element_count(x), G_MAXINT))
        return error_set(op->err, "its slices are empty, or too many");

    g_autofree int64_t *memory = g_new0(int64_t, 5 * length + 1);
    int64_t *order = memory, *first_equal = order + length, *firsts = first_equal + length,
            *inverse = firsts + length, *counts = inverse + length;
    for (int64_t i = 0; i < length; i++)
        order[i] = i;
    g_qsort_with_data(order, (int)length, sizeof *order, compare_slices, slices); /* stable */
    for (int64_t i = 0; i < length; i++)
        first_equal[order[i]] =
            i && compare_slices(&order[i - 1], &order[i], slices) == 0 ? first_equal[order[i - 1]] : order[i];

    bool is_sorted = op_int(op, "sorted", 1);
    for (int64_t i = 0; i < length; i++) {
        int64_t position = is_sorted ? order[i] : i;
        if (first_equal[position] == position)
            firsts[inverse[position] = count++] = position;
        counts[inverse[position] = inverse[first_equal[position]]]++;
    }

    Node *positions = vector_of(op, firsts, count);
    Node *results[] = {take(op, x, axis, positions, size_of(count)), positions,
                       vector_of(op, inverse, length), vector_of(op, counts, count)};
    for (int i = 0; i < MIN(op->output_count, (int)G_N_ELEMENTS(results)); i++)
        op->outputs[i] = results[i];
    return TN_OK;
}

const Operator DATA_DEPENDENT_OPERATORS[] = {
    {"Compress", 2, 2, TE_TAKES_ANY, 1, .build = build_compress},
    {"NonZero", 1, 1, TE_TAKES_ANY, 1, .build = build_non_zero},
    {"Unique", 1, 1, TE_TAKES_ANY, 1, .build = build_unique},
    {0},
};
