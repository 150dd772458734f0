/* The part of op.h that reads and checks a node's inputs and attributes. */
#include "onnx/operators/op.h"

#include "base/text.h"
#include "graph/operation.h"
#include "graph/shape_values.h"
#include "onnx/operators/operator.h"
#include "te/symbols.h"

#include <inttypes.h>
#include <string.h>

/* An input with more elements is the model's data, which nobody wants to be a constant. */
enum { MAX_SETTING_ELEMENTS = 16 };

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

Op op_inside(const Op *op, Graph *body, Error *err) {
    Op inside = *op;
    inside.graph = body;
    inside.err = err;
    return inside;
}

tn_status op_build_graph(Op *op, const char *name, Node *const inputs[], int input_count,
                         GPtrArray *outputs) {
    const Onnx__Attribute *attribute = op_attribute(op, name, ATTRIBUTE_GRAPH);
    if (!attribute)
        return error_set(op->err, "it has no %s", name);

    const char *origin = op->graph->origin, *label = op->graph->label;
    tn_status status =
        op->import_graph(op->importer, attribute, op->graph, inputs, input_count, outputs, op->err);
    op->graph->origin = origin;
    op->graph->label = label;
    for (guint i = 0; status == TN_OK && !op->row->takes_containers && i < outputs->len; i++)
        if (node_is_container(outputs->pdata[i]))
            return error_set(op->err, "its %s must give tensors, not sequences or optionals", name);
    return status;
}

const TeExpr *op_element(Op *op, const Node *node, int64_t index) {
    return shape_values_trace(op->graph, node, index);
}

tn_status op_read_size(Op *op, const TeExpr *value, Size bound, Size guess, Size *size) {
    *size = graph_read_size(op->graph, value, bound, guess);
    if (!size_is_valid(*size))
        return graph_require_dynamic(op->graph, op->err);
    if (!op_assume_at_most(op, size_of(0), *size))
        return error_set(op->err, "a size of %s is negative", size_text(op->arena, *size));
    return TN_OK;
}

Node *op_input(const Op *op, int index) {
    return index < op->input_count ? op->inputs[index] : NULL;
}

void op_set_output(Op *op, int index, Node *node, DType type) {
    op->outputs[index] = op_cast(op, node, type);
    op->has_output_type[index] = true;
}

/* By id: the node, and all that it is computed from. */
static bool *find_sources(const Graph *graph, const Node *node) {
    bool *is_reached = g_new0(bool, graph->nodes->len);
    is_reached[node->id] = true;
    for (int id = node->id; id >= 0; id--) {
        const Node *reader = graph->nodes->pdata[id];
        for (int i = 0; is_reached[id] && i < reader->input_count; i++)
            is_reached[reader->inputs[i]->id] = true;
    }
    return is_reached;
}

/* The options that would fix every input of the model on which `node` depends. Null if one is data. */
static const char *const_options(const Op *op, const Node *node) {
    g_autofree bool *is_reached = find_sources(op->graph, node);
    g_autoptr(GString) options = g_string_new(NULL);
    for (guint i = 0; i < op->graph->inputs->len; i++) {
        const Node *input = op->graph->inputs->pdata[i];
        if (!is_reached[input->id])
            continue;
        if (!size_at_most(sym_shape_elements(&input->shape), size_of(MAX_SETTING_ELEMENTS)))
            return NULL;
        g_string_append_printf(options, " --const %s=FILE", text_shell_quote(op->arena, input->origin));
    }
    return arena_printf(op->arena, "%s", options->str);
}

/* A size in the symbols of the nearest open stage that `node` is computed from, or 0. */
static Size open_sources(const Op *op, const Node *node) {
    g_autofree bool *is_reached = find_sources(op->graph, node);
    for (int id = node->id; id >= 0; id--) {
        const Node *source = op->graph->nodes->pdata[id];
        if (!is_reached[id] || source->kind != NODE_STAGE)
            continue;
        TeSymbols symbols = te_symbols(node_program(op->arena, source));
        Size sum = size_of(0);
        for (int s = 0; s < symbols.count; s++)
            sum = size_add(sum, symbols.items[s]);
        if (symbols.count > 0)
            return sum;
    }
    return size_of(0);
}

tn_status op_require_constant(const Op *op, int index) {
    const Node *node = op_input(op, index);
    if (!node || node->kind == NODE_CONSTANT)
        return TN_OK;
    const char *name = op->proto->input[index], *options = const_options(op, node);
    error_format(op->err, "its input \"%s\" must be known at compile time", name);
    if (!options || op->graph->outer)
        return error_hint(op->err, "export the model with a constant there");
    if (*options)
        return error_hint(op->err, "fix what decides it with%s", options);

    Size open = open_sources(op, node);
    if (size_is_fixed(open))
        return error_hint(op->err, "store it in the model: it follows from constants, but computing it fails "
                                   "or is beyond the limit on constant folding");
    error_format(op->err, "its input \"%s\" must be known at compile time, and depends on an open size",
                 name);
    return op_suggest_fixing(op, open);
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
