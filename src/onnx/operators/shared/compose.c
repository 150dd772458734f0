#include "onnx/operators/shared/compose.h"

#include "base/integer.h"
#include "graph/operation.h"
#include "onnx/operators/shared/operands.h"
#include "te/scalar.h"

#include <inttypes.h>

const TeExpr *expr_axis(Op *op, int axis) {
    return te_axis(op->arena, axis);
}

const TeExpr *expr_binary(Op *op, const TeExpr *a, TeOp how, const TeExpr *b) {
    return te_binary(op->arena, how, a, b);
}

const TeExpr *expr_with(Op *op, const TeExpr *a, TeOp how, int64_t number) {
    return expr_binary(op, a, how, te_cast(op->arena, a->type, te_index(op->arena, number)));
}

const TeExpr *expr_with_size(Op *op, const TeExpr *a, TeOp how, Size size) {
    return expr_binary(op, a, how, op_size_as(op, a->type, size));
}

const TeExpr *expr_sigmoid(Op *op, const TeExpr *x) {
    const TeExpr *power = te_unary(op->arena, TE_EXP, te_unary(op->arena, TE_NEG, x));
    return expr_binary(op, te_number(op->arena, x->type, 1), TE_DIV, expr_with(op, power, TE_ADD, 1));
}

const TeExpr *expr_identity(Op *op, TeOp reducer, DType type) {
    return te_literal(op->arena, type, te_scalar_identity(reducer, type));
}

const TeExpr *expr_clamp(Op *op, const TeExpr *index, Size length) {
    return expr_with_size(op, expr_with(op, te_cast(op->arena, DTYPE_I64, index), TE_MAX, 0), TE_MIN,
                          size_plus(length, -1));
}

const TeExpr *expr_wrap(Op *op, const TeExpr *index, Size length) {
    index = te_cast(op->arena, DTYPE_I64, index);
    return te_select(op->arena, expr_with(op, index, TE_LT, 0), op_shift(op, index, length), index);
}

const TeExpr *expr_along(Op *op, const Node *node, int axis, const TeExpr *index) {
    const TeExpr *indices[SHAPE_MAX_RANK];
    access_axes(op->graph, node->shape.rank, indices);
    indices[axis] = index;
    return access_at(op->graph, node, indices);
}

Node *compose_constant(Op *op, DType type, const SymShape *shape, const void *values) {
    return graph_constant(op->graph, type, shape,
                          g_bytes_new(values, (size_t)size_value(sym_shape_bytes(shape, type))));
}

Node *compose_zeros(Op *op, DType type, const SymShape *shape) {
    return op_map(op, shape, te_number(op->arena, type, 0));
}

Node *compose_reduce(Op *op, const SymShape *shape, TeOp reducer, Size extent, const TeExpr *body) {
    Stage stage = {.body = body, .reduce_count = 1, .reduce_extents = {extent}, .reducer = reducer};
    return graph_compute(op->graph, shape, stage);
}

Node *compose_product(Op *op, const SymShape *shape, Size extent, const TeExpr *a, const TeExpr *b) {
    Stage stage = {.body = expr_binary(op, a, TE_MUL, b),
                   .reduce_count = 1,
                   .reduce_extents = {extent},
                   .reducer = TE_ADD,
                   .layout = LAYOUT_ROW_MAJOR};
    return graph_compute(op->graph, shape, stage);
}

static SymShape shape_around(const SymShape *shape, int axis) {
    SymShape around = {3, {size_of(1), size_of(1), size_of(1)}};
    for (int d = 0; d < shape->rank; d++) {
        Size *part = &around.dims[(d >= axis) + (d > axis)];
        *part = size_mul(*part, shape->dims[d]);
    }
    return around;
}

Node *compose_slice(Op *op, Node *node, int axis, Size begin, Size length) {
    SymShape shape = node->shape, around = shape_around(&shape, axis);
    shape.dims[axis] = length;
    if (node->kind != NODE_CONSTANT || !size_is(around.dims[0], 1) || sym_shape_is_empty(&shape) ||
        !size_is_fixed(begin) || !size_is_fixed(length))
        return op_map(op, &shape, expr_along(op, node, axis, op_shift(op, expr_axis(op, axis), begin)));
    size_t row_bytes = (size_t)(size_value(around.dims[2]) * dtype_info(node->type)->bytes);
    GBytes *rows = g_bytes_new_from_bytes(node->data, (size_t)size_value(begin) * row_bytes,
                                          (size_t)size_value(length) * row_bytes);
    return graph_constant(op->graph, node->type, &shape, rows);
}

Node *compose_around(Op *op, Node *node, int axis) {
    SymShape shape = shape_around(&node->shape, axis);
    return graph_reshape(op->graph, node, &shape);
}

void compose_count_elements(const SymShape *from, const SymShape *to, Size *own, Size *wanted) {
    *own = sym_shape_elements(from);
    *wanted = size_of(1);
    for (int d = 0; d < to->rank; d++) {
        Size quotient;
        if (!size_is_fixed(to->dims[d]) && !size_is(*own, 0) &&
            size_divide_exactly(*own, to->dims[d], &quotient))
            *own = quotient;
        else
            *wanted = size_mul(*wanted, to->dims[d]);
    }
}

tn_status compose_reshape(Op *op, Node *node, const SymShape *shape, Node **result) {
    Size own, wanted;
    compose_count_elements(&node->shape, shape, &own, &wanted);
    if (!op_assume_equal(op, own, wanted)) {
        error_format(op->err, "its elements do not fill the shape %s", sym_shape_text(op->arena, shape));
        return error_hint(op->err, "check that --shape and --dim give sizes that the model was exported for");
    }
    *result = graph_reshape(op->graph, node, shape);
    return TN_OK;
}

Node *compose_widen(Op *op, Node *node) {
    return node && dtype_is_half(node->type) ? op_cast(op, node, DTYPE_F32) : node;
}

static tn_status join(Op *op, Node *const parts[], int64_t count, int axis, Node **result) {
    SymShape shape = parts[0]->shape;
    for (int64_t i = 1; i < count; i++)
        shape.dims[axis] = size_add(shape.dims[axis], parts[i]->shape.dims[axis]);
    const TeExpr *body = NULL, *position = expr_axis(op, axis);
    Size end = shape.dims[axis];
    for (int64_t i = count - 1; i >= 0; i--) {
        Size begin = size_sub(end, parts[i]->shape.dims[axis]);
        if (size_equal(begin, end))
            continue;
        const TeExpr *load = expr_along(op, parts[i], axis, op_shift(op, position, size_times(begin, -1)));
        body = body ? te_select(op->arena, expr_with_size(op, position, TE_LT, end), load, body) : load;
        end = begin;
    }

    Node *first = parts[0], *second = count == 2 && axis == 0 ? parts[1] : NULL;
    guint known = op->graph->nodes->len;
    shape.dims[axis] = graph_short_size(op->graph, shape.dims[axis]);
    TRY(op_compute(op, &shape, (Stage){.body = body ? body : op_load(op, first)}, result));
    if (second && (guint)(*result)->id >= known) {
        (*result)->joined[0] = first;
        (*result)->joined[1] = second;
    }
    return TN_OK;
}

/* How many of the first parts one stage can join. It leaves room for the symbols of the other dimensions. */
static int64_t count_joinable(Node *const parts[], int64_t count, int axis) {
    g_autoptr(GArray) symbols = g_array_new(false, false, sizeof(Size));
    int64_t taken = 0;
    for (; taken < MIN(count, MAX_CONCAT_PARTS); taken++) {
        size_collect_symbols(parts[taken]->shape.dims[axis], symbols);
        if (taken >= 2 && symbols->len > TE_MAX_SYMBOLS * 3 / 4)
            break;
    }
    return taken;
}

tn_status compose_concat(Op *op, Node *const parts[], int64_t count, int axis, Node **result) {
    Node **round = arena_copy(op->arena, parts, (size_t)count * sizeof(Node *));
    while (count > 1) {
        int64_t joined = 0;
        for (int64_t first = 0, taken; first < count; first += taken) {
            taken = count_joinable(round + first, count - first, axis);
            TRY(join(op, round + first, taken, axis, &round[joined++]));
        }
        count = joined;
    }
    *result = round[0];
    return TN_OK;
}

bool compose_has_output(const Op *op, int output) {
    return output < op->output_count && *op->proto->output[output];
}

tn_status compose_require_shape(const Op *op, int input, const SymShape *shape) {
    const Node *node = op_input(op, input);
    if (node && !op_assume_shape(op, &node->shape, shape))
        return error_set(op->err, "its input \"%s\" must have the shape %s", op->proto->input[input],
                         sym_shape_text(op->arena, shape));
    return TN_OK;
}

tn_status compose_require_indices(const Op *op, const Node *node) {
    if (node->type != DTYPE_I32 && node->type != DTYPE_I64)
        return error_set(op->err, "its indices and lengths must be i32 or i64");
    return TN_OK;
}

tn_status compose_size(Op *op, int input, Size *size) {
    const TeExpr *value = NULL;
    TRY(operand_read(op, input, DTYPE_I64, &value));
    return te_is_size(value, size) ? TN_OK : operand_size(op, value, size_of(SIZE_USUAL_VALUE), size);
}

tn_status compose_check_known(const Op *op, const Node *node, Size min, Size end) {
    TRY(compose_require_indices(op, node));
    if (sym_shape_is_empty(&node->shape))
        return TN_OK;
    if (size_at_most(end, min))
        return error_set(op->err, "it indexes an empty dimension");
    if (node->kind != NODE_CONSTANT)
        return TN_OK;

    int64_t least = INT64_MAX, greatest = INT64_MIN;
    for (int64_t i = node_element_count(node) - 1; i >= 0; i--) {
        least = MIN(least, node_element(node, i).integer);
        greatest = MAX(greatest, node_element(node, i).integer);
    }
    bool is_too_high = !op_assume_at_most(op, size_of(greatest), size_plus(end, -1));
    if (!is_too_high && op_assume_at_most(op, min, size_of(least)))
        return TN_OK;

    int64_t index = is_too_high ? greatest : least;
    if (size_is(size_add(min, end), 0))
        return error_set(op->err, "index %" PRId64 " is out of range for length %s", index,
                         size_text(op->arena, end));
    return error_set(op->err, "%" PRId64 " is out of the range from %s to %s", index,
                     size_text(op->arena, min), size_text(op->arena, size_plus(end, -1)));
}

/* Only a load can fail a run, so a bad value reads past the end of a table that holds one zero. */
tn_status compose_checked(Op *op, Node *node, Size min, Size end, Node **result) {
    TRY(compose_check_known(op, node, min, end));
    if (node->kind == NODE_CONSTANT) {
        *result = op_cast(op, node, DTYPE_I64);
        return TN_OK;
    }
    const TeExpr *value = te_cast(op->arena, DTYPE_I64, op_load(op, node));
    const TeExpr *is_outside =
        expr_binary(op, expr_with_size(op, value, TE_LT, min), TE_OR, expr_with_size(op, value, TE_GE, end));
    const Node *table = compose_zeros(op, DTYPE_I64, &(SymShape){1, {size_of(1)}});
    const TeExpr *zero = EXPR_AT(op, table, te_cast(op->arena, DTYPE_I64, is_outside));
    *result = op_map(op, &node->shape, expr_binary(op, value, TE_ADD, zero));
    return TN_OK;
}
