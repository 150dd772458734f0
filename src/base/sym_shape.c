#include "base/sym_shape.h"

SymShape sym_shape_of(const Shape *shape) {
    SymShape result = {.rank = shape->rank};
    for (int d = 0; d < shape->rank; d++)
        result.dims[d] = size_of(shape->dims[d]);
    return result;
}

bool sym_shape_is_fixed(const SymShape *shape) {
    for (int d = 0; d < shape->rank; d++)
        if (!size_is_fixed(shape->dims[d]))
            return false;
    return true;
}

Shape sym_shape_value(const SymShape *shape) {
    Shape result = {.rank = shape->rank};
    for (int d = 0; d < shape->rank; d++)
        result.dims[d] = size_value(shape->dims[d]);
    return result;
}

Shape sym_shape_typical(const SymShape *shape) {
    Shape result = {.rank = shape->rank};
    for (int d = 0; d < shape->rank; d++)
        result.dims[d] = size_typical_extent(shape->dims[d]);
    return result;
}

SymShape sym_shape_substitute(const SymShape *shape, int count, const Size symbols[], const Size values[]) {
    SymShape result = {.rank = shape->rank};
    for (int d = 0; d < shape->rank; d++)
        result.dims[d] = size_substitute(shape->dims[d], count, symbols, values);
    return result;
}

tn_status sym_shape_check(const SymShape *shape, Error *err) {
    Shape fixed = {.rank = shape->rank};
    for (int d = 0; d < MIN(shape->rank, SHAPE_MAX_RANK); d++) {
        Size size = shape->dims[d];
        if (!size_is_valid(size))
            return error_set(err, "dimension %d is too large, or its expression is too long", d);
        fixed.dims[d] = size_is_fixed(size) ? size_value(size) : MIN(size_bounds(size).high, 1);
    }
    TRY(shape_check(&fixed, err));

    if (!size_is_valid(sym_shape_bytes(shape, DTYPE_F64)))
        return error_set(err, "the expression for the tensor's size is too long");
    return TN_OK;
}

Size sym_shape_elements(const SymShape *shape) {
    Size elements = size_of(1);
    for (int d = 0; d < shape->rank; d++)
        elements = size_mul(elements, shape->dims[d]);
    return elements;
}

Size sym_shape_bytes(const SymShape *shape, DType type) {
    return size_times(sym_shape_elements(shape), dtype_info(type)->bytes);
}

double sym_shape_typical_elements(const SymShape *shape) {
    double elements = 1;
    for (int d = 0; d < shape->rank; d++)
        elements *= (double)size_typical_extent(shape->dims[d]);
    return elements;
}

bool sym_shape_equal(const SymShape *a, const SymShape *b) {
    for (int d = 0; a->rank == b->rank && d < a->rank; d++)
        if (!size_equal(a->dims[d], b->dims[d]))
            return false;
    return a->rank == b->rank;
}

const char *sym_shape_text(Arena *arena, const SymShape *shape) {
    g_autoptr(GString) text = g_string_new(NULL);
    for (int d = 0; d < shape->rank; d++)
        g_string_append_printf(text, "%s%s", d ? ", " : "", size_text(arena, shape->dims[d]));
    return arena_printf(arena, "[%s]", text->str);
}

bool sym_shape_is_dynamic(const SymShape *shape) {
    for (int d = 0; d < shape->rank; d++)
        if (size_is_dynamic(shape->dims[d]))
            return true;
    return false;
}
