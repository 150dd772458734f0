/* Constants, and operators that read or change a shape and move no element. */
#include "onnx/operator.h"

#include <math.h>

static Node *constant_of(Op *op, DType type, const Shape *shape, const void *values) {
    return graph_constant(op->graph, type, shape, g_bytes_new(values, shape_bytes(shape, type)));
}

static tn_status build_constant(Op *op) {
    const Onnx__Attribute *value = op_attribute(op, "value", ATTRIBUTE_TENSOR);
    if (value && value->t)
        return onnx_file_constant(op->file, value->t, op->graph, &op->outputs[0], op->err);
    if ((value = op_attribute(op, "value_float", ATTRIBUTE_FLOAT)))
        op->outputs[0] = constant_of(op, DTYPE_F32, &(Shape){0}, &value->f);
    else if ((value = op_attribute(op, "value_int", ATTRIBUTE_INT)))
        op->outputs[0] = constant_of(op, DTYPE_I64, &(Shape){0}, &value->i);
    else if ((value = op_attribute(op, "value_floats", ATTRIBUTE_FLOATS)))
        op->outputs[0] = constant_of(op, DTYPE_F32, &(Shape){1, {(int64_t)value->n_floats}}, value->floats);
    else if ((value = op_attribute(op, "value_ints", ATTRIBUTE_INTS)))
        op->outputs[0] = constant_of(op, DTYPE_I64, &(Shape){1, {(int64_t)value->n_ints}}, value->ints);
    else
        return error_set(op->err, "only dense constants of numbers are supported");
    return TN_OK;
}

static tn_status build_constant_of_shape(Op *op) {
    Integers dims;
    Shape shape;
    TRY(op_list(op, "shape", 0, &dims));
    TRY(op_shape_from(op, dims, &shape));
    const TeExpr *fill = te_number(op->arena, DTYPE_F32, 0);
    const Onnx__Attribute *attribute = op_attribute(op, "value", ATTRIBUTE_TENSOR);
    if (attribute && attribute->t) {
        Node *value = NULL;
        TRY(onnx_file_constant(op->file, attribute->t, op->graph, &value, op->err));
        if (shape_elements(&value->shape) != 1)
            return error_set(op->err, "its value must have one element");
        fill = te_literal(op->arena, value->type, node_element(value, 0));
    }
    return op_compute(op, &shape, (Stage){.body = fill}, &op->outputs[0]);
}

static tn_status build_range(Op *op) {
    DType type = op->inputs[0]->type;
    const TeExpr *given[3];
    double numbers[3];
    for (int i = 0; i < 3; i++) {
        TRY(op_require_constant(op, i));
        if (shape_elements(&op->inputs[i]->shape) != 1)
            return error_set(op->err, "its start, limit and step must be single values");
        given[i] = te_literal(op->arena, type, node_element(op->inputs[i], 0));
        numbers[i] = dtype_to_double(type, given[i]->value);
    }
    double count = ceil((numbers[1] - numbers[0]) / numbers[2]);
    if (numbers[2] == 0 || !(count <= (double)SHAPE_MAX_ELEMENTS))
        return error_set(op->err, "the range is endless or too long");
    const TeExpr *offset =
        te_binary(op->arena, TE_MUL, te_cast(op->arena, type, te_axis(op->arena, 0)), given[2]);
    Shape shape = {1, {(int64_t)fmax(count, 0)}};
    op->outputs[0] = op_map(op, &shape, te_binary(op->arena, TE_ADD, given[0], offset));
    return TN_OK;
}

static int64_t clamp_position(int64_t position, int rank) {
    return position < 0 ? MAX(position + rank, 0) : MIN(position, rank);
}

static tn_status build_shape(Op *op) {
    const Shape *shape = &op->inputs[0]->shape;
    int64_t start = clamp_position(op_int(op, "start", 0), shape->rank);
    int64_t end = clamp_position(op_int(op, "end", shape->rank), shape->rank);
    op->outputs[0] = constant_of(op, DTYPE_I64, &(Shape){1, {MAX(end - start, 0)}}, shape->dims + start);
    return TN_OK;
}

static tn_status build_size(Op *op) {
    op->outputs[0] =
        constant_of(op, DTYPE_I64, &(Shape){0}, &(int64_t){shape_elements(&op->inputs[0]->shape)});
    return TN_OK;
}

static tn_status build_identity(Op *op) {
    op->outputs[0] = op->inputs[0];
    return TN_OK;
}

static tn_status build_dropout(Op *op) {
    const Node *training = op_input(op, 2);
    op_float(op, "ratio", 0); /* both only matter in training */
    op_int(op, "seed", 0);
    TRY(op_require_constant(op, 2));
    if (!op_int(op, "is_test", op->file->opset >= 7) ||
        (training && (shape_elements(&training->shape) != 1 || node_element(training, 0).integer)))
        return error_set(op->err, "training is not supported");
    if (op->output_count > 1 && op->file->opset >= 10)
        op->outputs[1] = op_map(op, &op->inputs[0]->shape, te_number(op->arena, DTYPE_BOOL, 1));
    return build_identity(op);
}

static tn_status reshape_to(Op *op, const Shape *shape) {
    if (shape_elements(shape) != shape_elements(&op->inputs[0]->shape)) {
        error_format(op->err, "its elements do not fill the shape %s", shape_text(op->arena, shape));
        return error_hint(op->err, "check that --shape and --dim give sizes that the model was exported for");
    }
    op->outputs[0] = graph_reshape(op->graph, op->inputs[0], shape);
    return TN_OK;
}

static tn_status build_reshape(Op *op) {
    const Shape *from = &op->inputs[0]->shape;
    bool zero_copies = !op_int(op, "allowzero", 0);
    Integers given;
    TRY(op_list(op, "shape", 1, &given));
    if (!given.items)
        return error_set(op->err, "it has no shape");
    int64_t *dims = ARENA_NEW(op->arena, int64_t, given.count), inferred = -1;
    for (int64_t d = 0; d < given.count; d++) {
        dims[d] = given.items[d] == 0 && zero_copies && d < from->rank ? from->dims[d] : given.items[d];
        if (dims[d] == -1 && inferred < 0)
            dims[inferred = d] = 1;
    }
    Shape shape;
    TRY(op_shape_from(op, (Integers){dims, given.count}, &shape));
    int64_t known = shape_elements(&shape);
    if (inferred >= 0 && known > 0)
        shape.dims[inferred] = shape_elements(from) / known;
    return reshape_to(op, &shape);
}

static tn_status build_flatten(Op *op) {
    const Shape *from = &op->inputs[0]->shape;
    int64_t given = op_int(op, "axis", 1);
    int axis = from->rank;
    if (given != from->rank)
        TRY(op_axis(op, given, from->rank, &axis));
    Shape shape = {2, {1, 1}};
    for (int d = 0; d < from->rank; d++)
        shape.dims[d >= axis] *= from->dims[d];
    return reshape_to(op, &shape);
}

static tn_status build_squeeze(Op *op) {
    const Shape *from = &op->inputs[0]->shape;
    Integers axes;
    uint32_t set = 0;
    TRY(op_list(op, "axes", 1, &axes));
    TRY(op_axis_set(op, axes, from->rank, &set));
    Shape shape = {0};
    for (int d = 0; d < from->rank; d++) {
        if ((set >> d & 1) && from->dims[d] != 1)
            return error_set(op->err, "dimension %d is not of length 1", d);
        if (axes.count ? !(set >> d & 1) : from->dims[d] != 1)
            shape.dims[shape.rank++] = from->dims[d];
    }
    return reshape_to(op, &shape);
}

static tn_status build_unsqueeze(Op *op) {
    const Shape *from = &op->inputs[0]->shape;
    Integers axes;
    TRY(op_list(op, "axes", 1, &axes));
    if (from->rank + axes.count > SHAPE_MAX_RANK)
        return error_set(op->err, "the result's rank is above the limit of %d", SHAPE_MAX_RANK);
    Shape shape = {.rank = from->rank + (int)axes.count};
    uint32_t set = 0;
    TRY(op_axis_set(op, axes, shape.rank, &set));
    for (int d = 0, next = 0; d < shape.rank; d++)
        shape.dims[d] = set >> d & 1 ? 1 : from->dims[next++];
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
    {"Squeeze", 1, 2, TE_TAKES_ANY, 1, .build = build_squeeze},
    {"Unsqueeze", 1, 2, TE_TAKES_ANY, 1, .build = build_unsqueeze},
    {0},
};
