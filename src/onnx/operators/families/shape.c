/* Constants, and operators that read or change a shape and move no element. */
#include "graph/closed_size.h"
#include "graph/shape_values.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/coordinates.h"
#include "onnx/operators/shared/operands.h"

#include <math.h>

static tn_status build_constant(Op *op) {
    const Onnx__Attribute *value = op_attribute(op, "value", ATTRIBUTE_TENSOR);
    if (value && value->t)
        return onnx_file_constant(op->file, value->t, op->graph, &op->outputs[0], op->err);
    if ((value = op_attribute(op, "value_float", ATTRIBUTE_FLOAT)))
        op->outputs[0] = compose_constant(op, DTYPE_F32, &(SymShape){0}, &value->f);
    else if ((value = op_attribute(op, "value_int", ATTRIBUTE_INT)))
        op->outputs[0] = compose_constant(op, DTYPE_I64, &(SymShape){0}, &value->i);
    else if ((value = op_attribute(op, "value_floats", ATTRIBUTE_FLOATS)))
        op->outputs[0] = compose_constant(op, DTYPE_F32, &(SymShape){1, {size_of((int64_t)value->n_floats)}},
                                          value->floats);
    else if ((value = op_attribute(op, "value_ints", ATTRIBUTE_INTS)))
        op->outputs[0] =
            compose_constant(op, DTYPE_I64, &(SymShape){1, {size_of((int64_t)value->n_ints)}}, value->ints);
    else
        return error_set(op->err, "only dense constants of numbers are supported");
    return TN_OK;
}

static tn_status build_constant_of_shape(Op *op) {
    Sizes dims;
    SymShape shape;
    TRY(operands_read_sizes(op, "shape", 0, &dims));
    TRY(op_shape_from(op, dims, &shape));
    const TeExpr *fill = te_number(op->arena, DTYPE_F32, 0);
    const Onnx__Attribute *attribute = op_attribute(op, "value", ATTRIBUTE_TENSOR);
    if (attribute && attribute->t) {
        Node *value = NULL;
        TRY(onnx_file_constant(op->file, attribute->t, op->graph, &value, op->err));
        if (!sym_shape_is_single(&value->shape))
            return error_set(op->err, "its value must have one element");
        fill = te_literal(op->arena, value->type, node_element(value, 0));
    }
    return op_compute(op, &shape, (Stage){.body = fill}, &op->outputs[0]);
}

/* Integers are counted exactly, since a double cannot tell large ones apart. */
static double range_count(DType type, Scalar start, Scalar limit, Scalar step) {
    if (dtype_info(type)->is_float)
        return step.real == 0 ? INFINITY : ceil((limit.real - start.real) / step.real);
    if (step.integer == 0)
        return INFINITY;
    __int128 span = (__int128)limit.integer - start.integer;
    __int128 count = (span + step.integer + (step.integer > 0 ? -1 : 1)) / step.integer;
    return (double)count;
}

static const TeExpr *count_reals(Op *op, const TeExpr *const given[3]) {
    const TeExpr *reals[3];
    for (int i = 0; i < 3; i++)
        reals[i] = te_cast(op->arena, DTYPE_F64, given[i]);
    return te_unary(op->arena, TE_CEIL, expr_binary(op, minus(op, reals[1], reals[0]), TE_DIV, reals[2]));
}

/* In u64, which holds the distance between any two integers. */
static const TeExpr *count_integers(Op *op, const TeExpr *const given[3]) {
    Arena *arena = op->arena;
    const TeExpr *start = te_cast(arena, DTYPE_I64, given[0]), *limit = te_cast(arena, DTYPE_I64, given[1]);
    const TeExpr *step = te_cast(arena, DTYPE_I64, given[2]), *rises = by_index(op, step, TE_GT, 0);
    if (te_equal(start, te_index(arena, 0)) && te_equal(step, te_index(arena, 1)))
        return by_index(op, limit, TE_MAX, 0);

    const TeExpr *low = te_select(arena, rises, start, limit), *high = te_select(arena, rises, limit, start);
    const TeExpr *span = minus(op, te_cast(arena, DTYPE_U64, high), te_cast(arena, DTYPE_U64, low));
    const TeExpr *stride = te_cast(arena, DTYPE_U64, te_unary(arena, TE_ABS, step));
    const TeExpr *count =
        expr_with(op, expr_binary(op, expr_with(op, span, TE_SUB, 1), TE_DIV, stride), TE_ADD, 1);
    return or_zero(op, expr_binary(op, low, TE_LT, high), te_cast(arena, DTYPE_I64, count));
}

static tn_status read_range_count(Op *op, const TeExpr *const given[3], Size *count) {
    const TeExpr *value = NULL;
    if (dtype_info(given[0]->type)->is_float) {
        value = by_number(op, count_reals(op, given), TE_MAX, 0);
        value = te_cast(op->arena, DTYPE_I64, operand_if(op, by_number(op, value, TE_GE, 0), value));
    } else {
        value = count_integers(op, given);
    }
    return operand_size(op, operand_if(op, by_number(op, given[2], TE_NE, 0), value),
                        size_of(SIZE_USUAL_VALUE), count);
}

/* `given` are the start, the limit and the step. */
static tn_status count_range(Op *op, const TeExpr *const given[3], Size *count) {
    if (given[2]->op != TE_LITERAL)
        return read_range_count(op, given, count);
    if (given[0]->op == TE_LITERAL && given[1]->op == TE_LITERAL) {
        double number = range_count(given[0]->type, given[0]->value, given[1]->value, given[2]->value);
        if (!(number <= (double)SHAPE_MAX_ELEMENTS))
            return error_set(op->err, "the range is endless or too long");
        *count = size_of((int64_t)fmax(number, 0));
        return TN_OK;
    }

    Size steps = size_invalid();
    if (!given[0]->has_load && !given[1]->has_load)
        steps = closed_size(op->graph, te_cast(op->arena, DTYPE_I64, count_reals(op, given)));
    else if (given[2]->type == DTYPE_I64 && given[2]->value.integer > 0)
        steps = size_ceil_div(operand_distance(given[0], given[1]), given[2]->value.integer);
    *count = size_max(steps, size_of(0));
    return size_is_valid(*count) ? TN_OK : read_range_count(op, given, count);
}

static tn_status build_range(Op *op) {
    const TeExpr *given[3];
    op_int(op, "stash_type", 1); /* nothing is computed in less than f32 */
    for (int i = 0; i < 3; i++) {
        if (sym_shape_is_fixed(&op->inputs[i]->shape) && !sym_shape_is_single(&op->inputs[i]->shape))
            return error_set(op->err, "its start, limit and step must be single values");
        TRY(operand_read(op, i, op->inputs[i]->type, &given[i]));
    }

    SymShape shape = {.rank = 1};
    TRY(count_range(op, given, &shape.dims[0]));
    const TeExpr *offset =
        expr_binary(op, te_cast(op->arena, given[0]->type, expr_axis(op, 0)), TE_MUL, given[2]);
    op->outputs[0] = op_map(op, &shape, expr_binary(op, given[0], TE_ADD, offset));
    return TN_OK;
}

static int64_t clamp_position(int64_t position, int rank) {
    return position < 0 ? MAX(position + rank, 0) : MIN(position, rank);
}

static tn_status build_shape(Op *op) {
    const SymShape *shape = &op->inputs[0]->shape;
    int64_t start = clamp_position(op_int(op, "start", 0), shape->rank);
    int64_t end = clamp_position(op_int(op, "end", shape->rank), shape->rank);
    const TeExpr *lengths[SHAPE_MAX_RANK];
    for (int64_t d = start; d < end; d++)
        lengths[d - start] = te_size(op->arena, shape->dims[d]);
    op->outputs[0] =
        shape_values_new(op->graph, DTYPE_I64, &(SymShape){1, {size_of(MAX(end - start, 0))}}, lengths);
    return TN_OK;
}

static tn_status build_size(Op *op) {
    const TeExpr *count = te_size(op->arena, sym_shape_elements(&op->inputs[0]->shape));
    op->outputs[0] = shape_values_new(op->graph, DTYPE_I64, &(SymShape){0}, &count);
    return TN_OK;
}

static tn_status build_identity(Op *op) {
    op->outputs[0] = op->inputs[0];
    return TN_OK;
}

static tn_status reshape_to(Op *op, const SymShape *shape) {
    return compose_reshape(op, op->inputs[0], shape, &op->outputs[0]);
}

static Size nonzero_product(const SymShape *shape) {
    Size product = size_of(1);
    for (int d = 0; d < shape->rank; d++)
        product = size_is(shape->dims[d], 0) ? product : size_mul(product, shape->dims[d]);
    return product;
}

/* The length that a -1 stands for. `shape` has a 1 in its place. */
static Size infer_length(const Op *op, const SymShape *shape) {
    Size own, known;
    compose_count_elements(&op->inputs[0]->shape, shape, &own, &known);
    if (!size_is(known, 0))
        return size_div(own, known);
    /* An empty batch, say: the other dimensions still decide. */
    return size_div(nonzero_product(&op->inputs[0]->shape), nonzero_product(shape));
}

/* Multiplies `product` by a length, unless that is -1 or 0. */
static const TeExpr *times_positive(Op *op, const TeExpr *product, const TeExpr *length) {
    return times(op, product, by_index(op, length, TE_MAX, 1));
}

/* As infer_length, or -1 if the lengths allow no answer. */
static const TeExpr *infer_at_run_time(Op *op, Operands lengths, bool zero_copies) {
    const SymShape *from = &op->inputs[0]->shape;
    const TeExpr *known = te_index(op->arena, 1), *own = known, *is_full = always(op);
    const TeExpr *wildcards = te_index(op->arena, 0);
    for (int64_t d = 0; d < lengths.count; d++) {
        known = times_positive(op, known, lengths.items[d]);
        is_full = both(op, is_full, by_index(op, lengths.items[d], TE_NE, 0));
        wildcards =
            plus(op, wildcards, te_cast(op->arena, DTYPE_I64, by_index(op, lengths.items[d], TE_EQ, -1)));
    }
    for (int d = 0; d < from->rank; d++)
        own = times_positive(op, own, te_size(op->arena, from->dims[d]));

    own = te_select(op->arena, is_full, te_size(op->arena, sym_shape_elements(from)), own);
    const TeExpr *is_valid = both(op, by_index(op, wildcards, TE_EQ, 1), zero_copies ? always(op) : is_full);
    return operand_if(op, is_valid, expr_binary(op, own, TE_DIV, known));
}

/* Any item that a run gives may be 0 or -1. */
static tn_status reshape_at_run_time(Op *op, Operands given, bool zero_copies) {
    enum { INVALID_LENGTH = -2 };
    const SymShape *from = &op->inputs[0]->shape;
    if (given.count > SHAPE_MAX_RANK)
        return op_check_shape(op, &(SymShape){.rank = (int)given.count});

    const TeExpr **lengths = given.items;
    uint32_t open = 0;
    for (int d = 0; d < given.count; d++) {
        const TeExpr *copy = te_size(op->arena, d < from->rank ? from->dims[d] : size_of(INVALID_LENGTH));
        if (lengths[d]->op == TE_SIZE)
            open |= 1U << d;
        else if (zero_copies)
            lengths[d] = te_select(op->arena, by_index(op, lengths[d], TE_EQ, 0), copy, lengths[d]);
    }
    operands_store(op, lengths, (int)given.count);

    const TeExpr *inferred = infer_at_run_time(op, given, zero_copies);
    operands_store(op, &inferred, 1);
    for (int d = 0; d < given.count; d++)
        if (!(open >> d & 1))
            lengths[d] = te_select(op->arena, by_index(op, lengths[d], TE_EQ, -1), inferred, lengths[d]);
    return operands_reshape(op, op->inputs[0], lengths, (int)given.count, &op->outputs[0]);
}

/* An open size in the shape means itself, even where it is 0. */
static tn_status build_reshape(Op *op) {
    const SymShape *from = &op->inputs[0]->shape;
    bool zero_copies = !op_int(op, "allowzero", 0);
    Operands operands;
    Sizes given;
    TRY(operands_read(op, "shape", 1, &operands));
    if (!operands.items)
        return error_set(op->err, "it has no shape");
    if (!operands_as_sizes(op, operands, &given))
        return reshape_at_run_time(op, operands, zero_copies);

    Size *dims = ARENA_NEW(op->arena, Size, given.count);
    int64_t inferred = -1;
    for (int64_t d = 0; d < given.count; d++) {
        bool copies = size_is(given.items[d], 0) && zero_copies;
        if (copies && d >= from->rank)
            return error_set(op->err, "a 0 in its shape copies a dimension that its input lacks");
        dims[d] = copies ? from->dims[d] : given.items[d];
        if (size_is(dims[d], -1) && inferred < 0)
            dims[inferred = d] = size_of(1);
    }

    SymShape shape;
    TRY(op_shape_from(op, (Sizes){dims, given.count}, &shape));
    if (inferred >= 0 && sym_shape_is_empty(&shape) && !zero_copies)
        return error_set(op->err, "with allowzero, its shape cannot have both 0 and -1");
    if (inferred >= 0)
        shape.dims[inferred] = infer_length(op, &shape);
    return reshape_to(op, &shape);
}

static tn_status build_flatten(Op *op) {
    const SymShape *from = &op->inputs[0]->shape;
    int64_t given = op_int(op, "axis", 1);
    int axis = from->rank;
    if (given != from->rank)
        TRY(op_axis(op, given, from->rank, &axis));
    SymShape shape = {2, {size_of(1), size_of(1)}};
    for (int d = 0; d < from->rank; d++)
        shape.dims[d >= axis] = size_mul(shape.dims[d >= axis], from->dims[d]);
    return reshape_to(op, &shape);
}

/* Reshaping would not notice that a longer dimension is dropped from an empty tensor. */
static tn_status squeeze_at_run_time(Op *op, Operands axes) {
    const SymShape *from = &op->inputs[0]->shape;
    const TeExpr *marks[SHAPE_MAX_RANK], *are_ones = always(op);
    TRY(operands_mark_axes(op, axes, from->rank, marks));
    for (int d = 0; d < from->rank; d++)
        are_ones = both(op, are_ones,
                        by_index(op, by_size(op, marks[d], TE_MUL, size_plus(from->dims[d], -1)), TE_EQ, 0));
    TRY(operand_require(op, are_ones, "its axes must have length 1"));
    return operands_drop_axes(op, op->inputs[0], from, marks, from->rank - (int)axes.count, &op->outputs[0]);
}

/* Whether a Squeeze without axes drops a dimension. The rank must not depend on a run, so one fails if a
 * length from data is 1 where it could be more, or 0 where it could not. */
static tn_status is_squeezed(Op *op, Size length, bool *is_one) {
    Size one = size_of(1);
    *is_one = size_is(length, 1);
    if (size_is_fixed(length) || size_bounds(length).low > 1)
        return TN_OK;

    *is_one = size_at_most(length, one);
    Size distance = size_max(size_sub(length, one), size_sub(one, length));
    if (size_is_dynamic(length) &&
        (*is_one ? op_assume_equal(op, length, one) : op_assume_at_most(op, one, distance)))
        return TN_OK;
    return op_fixed(op, length, &(int64_t){0});
}

static tn_status build_squeeze(Op *op) {
    const SymShape *from = &op->inputs[0]->shape;
    Operands given;
    Integers axes;
    uint32_t set = 0;
    TRY(operands_read(op, "axes", 1, &given));
    if (!operands_as_integers(op, given, &axes))
        return squeeze_at_run_time(op, given);

    TRY(op_axis_set(op, axes, from->rank, &set));
    SymShape shape = {0};
    for (int d = 0; d < from->rank; d++) {
        if ((set >> d & 1) && !op_assume_equal(op, from->dims[d], size_of(1)))
            return error_set(op->err, "dimension %d is not of length 1", d);
        bool is_dropped = set >> d & 1;
        if (!axes.count)
            TRY(is_squeezed(op, from->dims[d], &is_dropped));
        if (!is_dropped)
            shape.dims[shape.rank++] = from->dims[d];
    }
    return reshape_to(op, &shape);
}

static tn_status unsqueeze_at_run_time(Op *op, Operands axes, int rank) {
    const SymShape *from = &op->inputs[0]->shape;
    const TeExpr *marks[SHAPE_MAX_RANK], *lengths[SHAPE_MAX_RANK], *added = te_index(op->arena, 0);
    TRY(operands_mark_axes(op, axes, rank, marks));
    for (int d = 0; d < rank; added = plus(op, added, marks[d++])) {
        lengths[d] = te_index(op->arena, 1);
        for (int own = MAX(d - (int)axes.count, 0); own <= d && own < from->rank; own++) {
            const TeExpr *is_own =
                both(op, by_index(op, marks[d], TE_EQ, 0), by_index(op, added, TE_EQ, d - own));
            lengths[d] = te_select(op->arena, is_own, te_size(op->arena, from->dims[own]), lengths[d]);
        }
    }
    return operands_reshape(op, op->inputs[0], lengths, rank, &op->outputs[0]);
}

static tn_status build_unsqueeze(Op *op) {
    const SymShape *from = &op->inputs[0]->shape;
    Operands given;
    Integers axes;
    TRY(operands_read(op, "axes", 1, &given));
    if (from->rank + given.count > SHAPE_MAX_RANK)
        return error_set(op->err, "the result's rank is above the limit of %d", SHAPE_MAX_RANK);
    SymShape shape = {.rank = from->rank + (int)given.count};
    if (!operands_as_integers(op, given, &axes))
        return unsqueeze_at_run_time(op, given, shape.rank);

    uint32_t set = 0;
    TRY(op_axis_set(op, axes, shape.rank, &set));
    for (int d = 0, next = 0; d < shape.rank; d++)
        shape.dims[d] = set >> d & 1 ? size_of(1) : from->dims[next++];
    return reshape_to(op, &shape);
}

const Operator SHAPE_OPERATORS[] = {
    {"Constant", 0, 0, TE_TAKES_ANY, 0, .build = build_constant},
    {"ConstantOfShape", 1, 1, TE_TAKES_INTEGER, 1, .build = build_constant_of_shape},
    {"Flatten", 1, 1, TE_TAKES_ANY, 1, .build = build_flatten},
    {"Identity", 1, 1, TE_TAKES_ANY, 1, .build = build_identity, .takes_containers = true,
     .keeps_bits = true},
    {"Range", 3, 3, TE_TAKES_NUMBER, 3, .build = build_range},
    {"Reshape", 1, 2, TE_TAKES_ANY, 1, .build = build_reshape, .keeps_bits = true},
    {"Shape", 1, 1, TE_TAKES_ANY, 1, .build = build_shape},
    {"Size", 1, 1, TE_TAKES_ANY, 1, .build = build_size},
    {"Squeeze", 1, 2, TE_TAKES_ANY, 1, .build = build_squeeze,
     .needs_fixed = "without axes, each dimension that could be 1"},
    {"Unsqueeze", 1, 2, TE_TAKES_ANY, 1, .build = build_unsqueeze},
    {0},
};
