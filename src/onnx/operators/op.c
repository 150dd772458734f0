/* The half of op.h that reads and checks a node's inputs and attributes. */
#include "onnx/operators/op.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

/* Lists hold axes and sizes. The longest are those of a Split into many parts. */
enum { MAX_LIST_ITEMS = 1 << 16 };

Op op_start(Graph *graph, const OnnxFile *file, const Onnx__Node *proto, Error *err) {
    return (Op){
        .graph = graph,
        .arena = graph->arena,
        .err = err,
        .file = file,
        .proto = proto,
        .inputs = ARENA_NEW(graph->arena, Node *, proto->n_input),
        .outputs = ARENA_NEW(graph->arena, Node *, proto->n_output),
        .input_count = (int)proto->n_input,
        .output_count = (int)proto->n_output,
        .has_output_type = ARENA_NEW(graph->arena, bool, proto->n_output),
        .was_read = ARENA_NEW(graph->arena, bool, proto->n_attribute),
    };
}

Node *op_input(const Op *op, int index) {
    return index < op->input_count ? op->inputs[index] : NULL;
}

void op_set_output(Op *op, int index, Node *node, DType type) {
    op->outputs[index] = op_cast(op, node, type);
    op->has_output_type[index] = true;
}

/* The options that would fix every input of the model on which `node` depends. */
static const char *const_options(const Op *op, const Node *node) {
    g_autofree bool *is_reached = g_new0(bool, op->graph->nodes->len);
    is_reached[node->id] = true;
    for (int id = node->id; id >= 0; id--) {
        const Node *reader = op->graph->nodes->pdata[id];
        for (int i = 0; is_reached[id] && i < reader->input_count; i++)
            is_reached[reader->inputs[i]->id] = true;
    }
    g_autoptr(GString) options = g_string_new(NULL);
    for (guint i = 0; i < op->graph->inputs->len; i++) {
        const Node *input = op->graph->inputs->pdata[i];
        if (is_reached[input->id])
            g_string_append_printf(options, " --const %s=FILE", text_shell_quote(op->arena, input->origin));
    }
    return arena_printf(op->arena, "%s", options->str);
}

tn_status op_require_constant(const Op *op, int index) {
    const Node *node = op_input(op, index);
    if (!node || node->kind == NODE_CONSTANT)
        return TN_OK;
    error_format(op->err, "its input \"%s\" must be known at compile time", op->proto->input[index]);
    const char *options = const_options(op, node);
    if (!*options)
        return error_hint(op->err, "store it in the model: it follows from constants, but computing it fails "
                                   "or is beyond the limit on constant folding");
    return error_hint(op->err, "fix what decides it with%s, or cut the model before this node with --output",
                      options);
}

const Onnx__Attribute *op_attribute(Op *op, const char *name, AttributeType type) {
    for (size_t i = 0; i < op->proto->n_attribute; i++) {
        const Onnx__Attribute *attribute = op->proto->attribute[i];
        if (g_strcmp0(attribute->name, name) == 0 && attribute->type == (int)type) {
            op->was_read[i] = true;
            return attribute;
        }
    }
    return NULL;
}

int64_t op_int(Op *op, const char *name, int64_t otherwise) {
    const Onnx__Attribute *attribute = op_attribute(op, name, ATTRIBUTE_INT);
    return attribute ? attribute->i : otherwise;
}

float op_float(Op *op, const char *name, float otherwise) {
    const Onnx__Attribute *attribute = op_attribute(op, name, ATTRIBUTE_FLOAT);
    return attribute ? attribute->f : otherwise;
}

const char *op_string(Op *op, const char *name, const char *otherwise) {
    const Onnx__Attribute *attribute = op_attribute(op, name, ATTRIBUTE_STRING);
    return attribute && attribute->s && *attribute->s ? attribute->s : otherwise;
}

tn_status op_choice(Op *op, const char *name, const char *const choices[], int *choice) {
    const char *given = op_string(op, name, choices[0]);
    for (*choice = 0; choices[*choice]; (*choice)++)
        if (g_str_equal(choices[*choice], given))
            return TN_OK;
    return error_set(op->err, "%s \"%s\" is not supported", name, given);
}

Integers op_ints(Op *op, const char *name) {
    const Onnx__Attribute *attribute = op_attribute(op, name, ATTRIBUTE_INTS);
    if (!attribute)
        return (Integers){0};
    size_t count = attribute->n_ints;
    return (Integers){arena_copy(op->arena, attribute->ints, count * sizeof(int64_t)), (int64_t)count};
}

tn_status op_list(Op *op, const char *name, int input, Integers *list) {
    const Node *node = op_input(op, input);
    if (!node) {
        *list = op_ints(op, name);
        return TN_OK;
    }
    TRY(op_require_constant(op, input));
    if (dtype_info(node->type)->is_float || node->shape.rank > 1)
        return error_set(op->err, "its %s must be a list of integers", name);
    if (shape_elements(&node->shape) > MAX_LIST_ITEMS)
        return error_set(op->err, "its %s has more than the limit of %d items", name, MAX_LIST_ITEMS);
    int64_t count = shape_elements(&node->shape), *items = ARENA_NEW(op->arena, int64_t, count);
    for (int64_t i = 0; i < count; i++)
        items[i] = node_element(node, i).integer;
    *list = (Integers){items, count};
    return TN_OK;
}

tn_status op_axis(const Op *op, int64_t given, int rank, int *axis) {
    if (given < -rank || given >= rank)
        return error_set(op->err, "axis %" PRId64 " is out of range for rank %d", given, rank);
    *axis = (int)(given < 0 ? given + rank : given);
    return TN_OK;
}

tn_status op_axis_set(const Op *op, Integers axes, int rank, uint32_t *set) {
    *set = 0;
    for (int64_t i = 0; i < axes.count; i++) {
        int axis = 0;
        TRY(op_axis(op, axes.items[i], rank, &axis));
        if (*set >> axis & 1)
            return error_set(op->err, "axis %d is given twice", axis);
        *set |= 1U << axis;
    }
    return TN_OK;
}

tn_status op_shape_from(const Op *op, Integers dims, Shape *shape) {
    *shape = (Shape){.rank = (int)MIN(dims.count, G_MAXINT)};
    for (int d = 0; d < MIN(shape->rank, SHAPE_MAX_RANK); d++)
        shape->dims[d] = dims.items[d];
    return shape_check(shape, op->err);
}

tn_status op_broadcast(const Op *op, const Shape *other, Shape *shape) {
    Shape result = {.rank = MAX(shape->rank, other->rank)};
    for (int back = 1; back <= result.rank; back++) {
        int64_t a = back <= shape->rank ? shape->dims[shape->rank - back] : 1;
        int64_t b = back <= other->rank ? other->dims[other->rank - back] : 1;
        if (a != b && a != 1 && b != 1)
            return error_set(op->err, "the shapes %s and %s do not broadcast", shape_text(op->arena, shape),
                             shape_text(op->arena, other));
        result.dims[result.rank - back] = a == 1 ? b : a;
    }
    *shape = result;
    return shape_check(shape, op->err);
}

tn_status op_require_broadcast(const Op *op, const Node *node, const Shape *shape) {
    Shape widened = *shape;
    if (op_broadcast(op, &node->shape, &widened) == TN_OK && shape_equal(&widened, shape))
        return TN_OK;
    return error_set(op->err, "the shape %s does not broadcast to %s", shape_text(op->arena, &node->shape),
                     shape_text(op->arena, shape));
}
