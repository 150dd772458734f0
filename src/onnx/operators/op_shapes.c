/* The part of op.h that checks sizes and shapes. */
#include "base/text.h"
#include "onnx/operators/op.h"

bool op_assume_equal(const Op *op, Size a, Size b) {
    return graph_require_equal(op->graph, a, b);
}

bool op_assume_at_most(const Op *op, Size a, Size b) {
    return graph_require_at_most(op->graph, a, b);
}

bool op_assume_multiple(const Op *op, Size size, int64_t factor) {
    return op_assume_equal(op, size, size_times(size_div(size, size_of(factor)), factor));
}

bool op_assume_shape(const Op *op, const SymShape *a, const SymShape *b) {
    for (int d = 0; a->rank == b->rank && d < a->rank; d++)
        if (!op_assume_equal(op, a->dims[d], b->dims[d]))
            return false;
    return a->rank == b->rank;
}

/* As the length of x[-1:] is, which is there to be broadcast. */
static bool is_one_unless_empty(Size size) {
    return !size_is_fixed(size) && size_at_most(size, size_of(1));
}

bool op_assume_broadcast(const Op *op, Size other, Size *size) {
    Size one = size_of(1), a = *size;
    if (size_equal(a, other) || size_is(other, 1))
        return true;
    if (size_is(a, 1) || is_one_unless_empty(a)) {
        *size = other;
        return op_assume_equal(op, a, one);
    }
    if (is_one_unless_empty(other))
        return op_assume_equal(op, other, one);

    *size = size_is_fixed(other) ? other : a;
    return op_assume_equal(op, a, other);
}

tn_status op_suggest_fixing(const Op *op, Size size) {
    if (size_is_dynamic(size))
        return error_hint(op->err, "that size depends on data; export the model with a constant there");

    g_autoptr(GArray) symbols = g_array_new(false, false, sizeof(Size));
    g_autoptr(GString) options = g_string_new(NULL);
    size_collect_symbols(size, symbols);
    for (guint s = 0; s < symbols->len; s++)
        g_string_append_printf(
            options, "--dim %s=N ",
            text_shell_quote(op->arena, size_as_symbol(g_array_index(symbols, Size, s))->name));
    return error_hint(op->err, "%s%s--shape with fixed sizes; --variant adds more of them", options->str,
                      symbols->len ? "or " : "");
}

tn_status op_fixed(const Op *op, Size size, int64_t *value) {
    if (size_is_fixed(size)) {
        *value = size_value(size);
        return TN_OK;
    }
    error_format(op->err, "it needs a fixed number in place of the open size %s", size_text(op->arena, size));
    return op_suggest_fixing(op, size);
}

tn_status op_require_fixed(const Op *op, const SymShape *shape, uint32_t axes) {
    for (int d = 0; d < shape->rank; d++)
        if (axes >> d & 1)
            TRY(op_fixed(op, shape->dims[d], &(int64_t){0}));
    return TN_OK;
}

tn_status op_check_shape(const Op *op, const SymShape *shape) {
    TRY(sym_shape_check(shape, op->err));
    for (int d = 0; d < shape->rank; d++)
        if (!op_assume_at_most(op, size_of(0), shape->dims[d]))
            return error_set(op->err, "dimension %d would be negative", d);
    return TN_OK;
}

tn_status op_shape_from(const Op *op, Sizes dims, SymShape *shape) {
    *shape = (SymShape){.rank = (int)MIN(dims.count, G_MAXINT)};
    for (int d = 0; d < MIN(shape->rank, SHAPE_MAX_RANK); d++)
        shape->dims[d] = dims.items[d];
    return op_check_shape(op, shape);
}

tn_status op_broadcast(const Op *op, const SymShape *other, SymShape *shape) {
    SymShape result = {.rank = MAX(shape->rank, other->rank)};
    for (int back = 1; back <= result.rank; back++) {
        Size *size = &result.dims[result.rank - back];
        *size = back <= shape->rank ? shape->dims[shape->rank - back] : size_of(1);
        if (back <= other->rank && !op_assume_broadcast(op, other->dims[other->rank - back], size))
            return error_set(op->err, "the shapes %s and %s do not broadcast",
                             sym_shape_text(op->arena, shape), sym_shape_text(op->arena, other));
    }
    *shape = result;
    return sym_shape_check(shape, op->err);
}

tn_status op_require_broadcast(const Op *op, const Node *node, const SymShape *shape) {
    SymShape widened = *shape;
    if (op_broadcast(op, &node->shape, &widened) == TN_OK && op_assume_shape(op, &widened, shape))
        return TN_OK;
    return error_set(op->err, "the shape %s does not broadcast to %s",
                     sym_shape_text(op->arena, &node->shape), sym_shape_text(op->arena, shape));
}
