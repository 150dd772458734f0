/* Constants, and operators that read or change a shape and move no element. */
#include "graph/closed_size.h"
#include "graph/shape_values.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"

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
    TRY(op_sizes(op, "shape", 0, &dims));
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

/* `given` are the start, the limit and the step. */
static tn_status count_range(Op *op, const TeExpr *const given[3], Size *count) {
    TRY(op_require_constant(op, 2));
    if (given[0]->op == TE_LITERAL && given[1]->op == TE_LITERAL) {
        double number = range_count(given[0]->type, given[0]->value, given[1]->value, given[2]->value);
        if (!(number <= (double)SHAPE_MAX_ELEMENTS))
            return error_set(op->err, "the range is endless or too long");
        *count = size_of((int64_t)fmax(number, 0));
        return TN_OK;
    }

    const TeExpr *reals[3];
    for (int i = 0; i < 3; i++)
        reals[i] = te_cast(op->arena, DTYPE_F64, given[i]);
    const TeExpr *steps = expr_binary(op, expr_binary(op, reals[1], TE_SUB, reals[0]), TE_DIV, reals[2]);
    *count =
        size_max(closed_size(op->graph, te_cast(op->arena, DTYPE_I64, te_unary(op->arena, TE_CEIL, steps))),
                 size_of(0));
    return size_is_valid(*count) ? TN_OK : op_require_constant(op, given[0]->op == TE_LITERAL);
}

static tn_status build_range(Op *op) {
    const TeExpr *given[3];
    op_int(op, "stash_type", 1); /* nothing is computed in less than f32 */
    for (int i = 0; i < 3; i++) {
        TRY(op_require_shape_values(op, i));
        if (!sym_shape_is_single(&op->inputs[i]->shape))
            return error_set(op->err, "its start, limit and step must be single values");
        given[i] = shape_values_element(op->graph, op->inputs[i], 0);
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

static bool is_known_zero(const Node *node) {
    return node && node->kind == NODE_CONSTANT && sym_shape_is_single(&node->shape) &&
           dtype_to_double(node->type, node_element(node, 0)) == 0;
}

static tn_status build_dropout(Op *op) {
    const Node *x = op->inputs[0], *training = op_input(op, 2);
    bool drops = op_float(op, "ratio", 0.5F) != 0 && !is_known_zero(op_input(op, 1));
    bool is_test = op_int(op, "is_test", op->file->opset >= 7) && (!training || is_known_zero(training));
    op_int(op, "seed", 0); /* only matters in training */
    if (drops && !is_test) {
        TRY(op_require_constant(op, 2));
        TRY(op_require_constant(op, 1));
        error_format(op->err, "training is not supported");
        return error_hint(op->err, "export the model in evaluation mode");
    }
    if (compose_has_output(op, 1))
        op->outputs[1] =
            op_map(op, &x->shape, te_number(op->arena, op->file->opset >= 10 ? DTYPE_BOOL : x->type, 1));
    return build_identity(op);
}

/* The elements of the first input and of `shape`, without the open dimensions that divide both. Those
 * would make a quotient or a condition needlessly long. */
static void count_elements(const Op *op, const SymShape *shape, Size *own, Size *wanted) {
    *own = sym_shape_elements(&op->inputs[0]->shape);
    *wanted = size_of(1);
    for (int d = 0; d < shape->rank; d++) {
        Size quotient;
        if (!size_is_fixed(shape->dims[d]) && size_divide_exactly(*own, shape->dims[d], &quotient))
            *own = quotient;
        else
            *wanted = size_mul(*wanted, shape->dims[d]);
    }
}

static tn_status reshape_to(Op *op, const SymShape *shape) {
    Size own, wanted;
    count_elements(op, shape, &own, &wanted);
    if (!op_assume_equal(op, own, wanted)) {
        error_format(op->err, "its elements do not fill the shape %s", sym_shape_text(op->arena, shape));
        return error_hint(op->err, "check that --shape and --dim give sizes that the model was exported for");
    }
    op->outputs[0] = graph_reshape(op->graph, op->inputs[0], shape);
    return TN_OK;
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
    count_elements(op, shape, &own, &known);
    if (!size_is(known, 0))
        return size_div(own, known);
    /* An empty batch, say: the other dimensions still decide. */
    return size_div(nonzero_product(&op->inputs[0]->shape), nonzero_product(shape));
}

/* An open size in the shape means itself, even where it is 0. */
static tn_status build_reshape(Op *op) {
    const SymShape *from = &op->inputs[0]->shape;
    bool zero_copies = !op_int(op, "allowzero", 0);
    Sizes given;
    TRY(op_sizes(op, "shape", 1, &given));
    if (!given.items)
        return error_set(op->err, "it has no shape");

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

static tn_status build_squeeze(Op *op) {
    const SymShape *from = &op->inputs[0]->shape;
    Integers axes;
    uint32_t set = 0;
    TRY(op_list(op, "axes", 1, &axes));
    TRY(op_axis_set(op, axes, from->rank, &set));
    SymShape shape = {0};
    for (int d = 0; d < from->rank; d++) {
        if ((set >> d & 1) && !op_assume_equal(op, from->dims[d], size_of(1)))
            return error_set(op->err, "dimension %d is not of length 1", d);
        if (!axes.count && size_bounds(from->dims[d]).low <= 1) /* the rank must not depend on it */
            TRY(op_require_fixed(op, from, 1U << d));
        if (axes.count ? !(set >> d & 1) : !size_is(from->dims[d], 1))
            shape.dims[shape.rank++] = from->dims[d];
    }
    return reshape_to(op, &shape);
}

static tn_status build_unsqueeze(Op *op) {
    const SymShape *from = &op->inputs[0]->shape;
    Integers axes;
    TRY(op_list(op, "axes", 1, &axes));
    if (from->rank + axes.count > SHAPE_MAX_RANK)
        return error_set(op->err, "the result's rank is above the limit of %d", SHAPE_MAX_RANK);
    SymShape shape = {.rank = from->rank + (int)axes.count};
    uint32_t set = 0;
    TRY(op_axis_set(op, axes, shape.rank, &set));
    for (int d = 0, next = 0; d < shape.rank; d++)
        shape.dims[d] = set >> d & 1 ? size_of(1) : from->dims[next++];
    return reshape_to(op, &shape);
}

const Operator SHAPE_OPERATORS[] = {
    {"Constant", 0, 0, TE_TAKES_ANY, 0, .build = build_constant},
    {"ConstantOfShape", 1, 1, TE_TAKES_INTEGER, 1, .build = build_constant_of_shape},
    {"Dropout", 1, 3, TE_TAKES_ANY, 1, .build = build_dropout},
    {"Flatten", 1, 1, TE_TAKES_ANY, 1, .build = build_flatten},
    {"Identity", 1, 1, TE_TAKES_ANY, 1, .build = build_identity},
    {"Range", 3, 3, TE_TAKES_NUMBER, 3, .build = build_range},
    {"Reshape", 1, 2, TE_TAKES_ANY, 1, .build = build_reshape},
    {"Shape", 1, 1, TE_TAKES_ANY, 1, .build = build_shape},
    {"Size", 1, 1, TE_TAKES_ANY, 1, .build = build_size},
    {"Squeeze", 1, 2, TE_TAKES_ANY, 1, .build = build_squeeze,
     .needs_fixed = "without axes, each dimension that could be 1"},
    {"Unsqueeze", 1, 2, TE_TAKES_ANY, 1, .build = build_unsqueeze},
    {0},
};
