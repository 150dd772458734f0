#include "onnx/operators/shared/operands.h"

#include "graph/closed_size.h"
#include "graph/shape_values.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/coordinates.h"

#include <math.h>

/* Lists hold axes and sizes. The longest are those of a Split into many parts. */
enum { MAX_LIST_ITEMS = 1 << 16 };
/* Of an item of a list that comes from data. It is small, since several multiply. */
enum { GUESSED_LENGTH = 16 };

static const TeExpr *element_as(Op *op, const Node *node, int64_t index, DType type) {
    const TeExpr *value = op_element(op, node, index);
    if (dtype_is_half(value->type))
        value = te_cast(op->arena, DTYPE_F32, value);
    value = te_cast(op->arena, type, value);
    Size size = type == DTYPE_I64 && !value->has_load ? closed_size(op->graph, value) : size_invalid();
    return size_is_valid(size) ? te_size(op->arena, size) : value;
}

tn_status operands_read(Op *op, const char *name, int input, Operands *list) {
    const Node *node = op_input(op, input);
    Integers given = node ? (Integers){0} : op_ints(op, name);
    *list = (Operands){0};
    if (!node && !given.items)
        return TN_OK;
    if (node && (dtype_info(node->type)->is_float || node->shape.rank > 1))
        return error_set(op->err, "its %s must be a list of integers", name);
    if (node)
        TRY(op_require_fixed(op, &node->shape, ~0U));
    if (node && node_element_count(node) > MAX_LIST_ITEMS)
        return error_set(op->err, "its %s has more than the limit of %d items", name, MAX_LIST_ITEMS);

    list->count = node ? node_element_count(node) : given.count;
    list->items = ARENA_NEW(op->arena, const TeExpr *, list->count);
    for (int64_t i = 0; i < list->count; i++)
        list->items[i] = node ? element_as(op, node, i, DTYPE_I64) : te_index(op->arena, given.items[i]);
    return TN_OK;
}

tn_status operands_read_sizes(Op *op, const char *name, int input, Sizes *list) {
    Operands given;
    TRY(operands_read(op, name, input, &given));
    Size *items = given.items ? ARENA_NEW(op->arena, Size, given.count) : NULL;
    for (int64_t i = 0; items && i < given.count; i++)
        if (!te_is_size(given.items[i], &items[i]))
            TRY(operand_size(op, given.items[i], size_of(GUESSED_LENGTH), &items[i]));
    *list = (Sizes){items, given.count};
    return TN_OK;
}

void operands_expect(Op *op, int input, int64_t count) {
    Node *node = op_input(op, input);
    if (node && node->shape.rank == 1 && !sym_shape_is_fixed(&node->shape) &&
        op_assume_equal(op, node->shape.dims[0], size_of(count)))
        op->inputs[input] = graph_reshape(op->graph, node, &(SymShape){1, {size_of(count)}});
}

tn_status operand_read(Op *op, int input, DType type, const TeExpr **value) {
    Node *node = op->inputs[input];
    if (!op_assume_equal(op, sym_shape_elements(&node->shape), size_of(1)))
        return error_set(op->err, "its input \"%s\" must be one value", op->proto->input[input]);
    if (!sym_shape_is_fixed(&node->shape))
        node = graph_reshape(op->graph, node, &(SymShape){0});
    *value = element_as(op, node, 0, type);
    return TN_OK;
}

bool operands_as_sizes(Op *op, Operands list, Sizes *sizes) {
    Size *items = list.items ? ARENA_NEW(op->arena, Size, list.count) : NULL;
    *sizes = (Sizes){items, list.count};
    for (int64_t i = 0; items && i < list.count; i++)
        if (!te_is_size(list.items[i], &items[i]))
            return false;
    return true;
}

bool operands_as_integers(Op *op, Operands list, Integers *integers) {
    int64_t *items = list.items ? ARENA_NEW(op->arena, int64_t, list.count) : NULL;
    *integers = (Integers){items, list.count};
    for (int64_t i = 0; items && i < list.count; i++) {
        if (list.items[i]->op != TE_LITERAL)
            return false;
        items[i] = list.items[i]->value.integer;
    }
    return true;
}

/* Strips the sizes that are added to a value, and adds them to `offset`. */
static const TeExpr *without_offset(const TeExpr *value, Size *offset) {
    Size term;
    if ((value->op == TE_ADD || value->op == TE_SUB) && te_is_size(value->args[1], &term)) {
        *offset = (value->op == TE_ADD ? size_add : size_sub)(*offset, term);
        return without_offset(value->args[0], offset);
    }
    if (value->op == TE_ADD && te_is_size(value->args[0], &term)) {
        *offset = size_add(*offset, term);
        return without_offset(value->args[1], offset);
    }
    return value;
}

Size operand_distance(const TeExpr *from, const TeExpr *to) {
    Size first = size_of(0), last = size_of(0);
    return te_equal(without_offset(from, &first), without_offset(to, &last)) ? size_sub(last, first)
                                                                             : size_invalid();
}

void operands_store(Op *op, const TeExpr *items[], int count) {
    const TeExpr *body = NULL, *position = expr_axis(op, 0);
    g_autofree int *stored = g_new(int, count);
    int length = 0;
    for (int i = 0; i < count; i++) {
        if (items[i]->count == 0 || items[i]->op == TE_LOAD)
            continue;
        body = body ? te_select(op->arena, by_index(op, position, TE_EQ, length), items[i], body) : items[i];
        stored[length++] = i;
    }

    const Node *node = body ? op_map(op, &(SymShape){1, {size_of(length)}}, body) : NULL;
    for (int k = 0; k < length; k++)
        items[stored[k]] = shape_values_are_known(node) ? element_as(op, node, k, node->type)
                                                        : EXPR_AT(op, node, te_index(op->arena, k));
}

const TeExpr *operand_if(Op *op, const TeExpr *is_valid, const TeExpr *value) {
    return te_select(op->arena, is_valid, value, te_number(op->arena, value->type, -1));
}

static const TeExpr *at_typical_sizes(const TeExpr *expr, void *arena) {
    return expr->op == TE_SIZE ? te_index(arena, size_typical(expr->open)) : expr;
}

tn_status operand_size(Op *op, const TeExpr *value, Size guess, Size *size) {
    const TeExpr *typical = te_rewrite(op->arena, value, at_typical_sizes, op->arena);
    if (typical->op == TE_LITERAL)
        guess = size_of(CLAMP(typical->value.integer, 0, SHAPE_MAX_ELEMENTS));
    return op_read_size(op, value, size_invalid(), guess, size);
}

tn_status operand_require(Op *op, const TeExpr *condition, const char *message) {
    Size one = size_of(1), truth;
    TRY(op_read_size(op, condition, one, one, &truth));
    return graph_require_equal_or(op->graph, truth, one, message) ? TN_OK : error_set(op->err, "%s", message);
}

void operands_by_axis(Op *op, Operands axes, const TeExpr *const items[], int rank,
                      const TeExpr *const otherwise[], const TeExpr *result[]) {
    for (int d = 0; d < rank; d++) {
        result[d] = otherwise[d];
        for (int64_t i = 0; i < axes.count; i++) {
            const TeExpr *is_named = by_index(op, by_index(op, axes.items[i], TE_MOD, rank), TE_EQ, d);
            if (!te_equal(items[i], result[d]))
                result[d] = te_select(op->arena, is_named, items[i], result[d]);
        }
    }
}

tn_status operands_mark_axes(Op *op, Operands axes, int rank, const TeExpr *marks[]) {
    static const char MESSAGE[] = "its axes must be distinct and in range";
    if (axes.count > rank)
        return error_set(op->err, MESSAGE);

    const TeExpr *ones[SHAPE_MAX_RANK] = {0}, *zeros[SHAPE_MAX_RANK] = {0}, *total = te_index(op->arena, 0);
    for (int d = 0; d < rank; d++) {
        ones[d] = te_index(op->arena, 1);
        zeros[d] = te_index(op->arena, 0);
    }
    operands_store(op, axes.items, (int)axes.count);
    operands_by_axis(op, axes, ones, rank, zeros, marks);
    for (int d = 0; d < rank; d++)
        total = plus(op, total, marks[d]);

    const TeExpr *is_valid = by_index(op, total, TE_EQ, axes.count);
    for (int64_t i = 0; i < axes.count; i++)
        is_valid =
            both(op, is_valid, is_below(op, by_index(op, axes.items[i], TE_ADD, rank), size_of(2L * rank)));
    operands_store(op, marks, rank);
    return operand_require(op, is_valid, MESSAGE);
}

/* A divisor of `*product` near its root of this degree, by which it is then divided. */
static Size take_factor(int64_t *product, int degree) {
    int64_t factor = degree == 1 ? *product : llround(pow((double)*product, 1.0 / degree));
    while (*product % factor)
        factor--;
    *product /= factor;
    return size_of(factor);
}

tn_status operands_reshape(Op *op, Node *node, const TeExpr *lengths[], int rank, Node **result) {
    Size total = sym_shape_elements(&node->shape);
    Size bound = size_at_most(size_of(1), total) ? size_of(size_bounds(total).high) : size_invalid();
    SymShape shape = {.rank = rank};
    int64_t rest = CLAMP(size_typical(total), 1, SHAPE_MAX_ELEMENTS);
    int unknown = 0;
    operands_store(op, lengths, rank);
    for (int d = 0; d < rank; d++) {
        if (te_is_size(lengths[d], &shape.dims[d]))
            rest = MAX(rest / MAX(size_typical(shape.dims[d]), 1), 1);
        else
            unknown++;
    }

    for (int d = 0; d < rank; d++)
        if (!te_is_size(lengths[d], &shape.dims[d]))
            TRY(op_read_size(op, lengths[d], bound, take_factor(&rest, unknown--), &shape.dims[d]));
    TRY(op_check_shape(op, &shape));
    return compose_reshape(op, node, &shape, result);
}

tn_status operands_drop_axes(Op *op, Node *node, const SymShape *shape, const TeExpr *const marks[], int rank,
                             Node **result) {
    const TeExpr *lengths[SHAPE_MAX_RANK];
    for (int kept = 0; kept < rank; kept++) {
        const TeExpr *dropped = te_index(op->arena, 0);
        lengths[kept] = te_size(op->arena, shape->dims[kept]);
        /* It is the last dimension that has no more than `kept` others before it that stay. */
        for (int d = 1; d <= kept + shape->rank - rank; d++) {
            dropped = plus(op, dropped, marks[d - 1]);
            const TeExpr *length = te_size(op->arena, shape->dims[d]);
            if (d > kept && !te_equal(length, lengths[kept]))
                lengths[kept] =
                    te_select(op->arena, by_index(op, dropped, TE_GE, d - kept), length, lengths[kept]);
        }
    }
    return operands_reshape(op, node, lengths, rank, result);
}
