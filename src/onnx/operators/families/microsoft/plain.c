#include "onnx/operators/families/microsoft/plain.h"

#include "onnx/operators/families/table.h"

/* For messages: the name under which the file gives this value to `op`. */
static char *name_of(const Op *op, const Node *value) {
    for (int i = 0; value && i < op->input_count; i++)
        if (op->inputs[i] == value)
            return op->proto->input[i];
    return value ? "(computed)" : "";
}

/* The inherited attributes come last. */
static Onnx__Node describe(const Op *op, const PlainNode *node) {
    Onnx__Node proto = {.op_type = (char *)node->type,
                        .n_input = (size_t)node->input_count,
                        .n_output = (size_t)MAX(node->output_count, 1)};
    proto.input = ARENA_NEW(op->arena, char *, proto.n_input);
    for (size_t i = 0; i < proto.n_input; i++)
        proto.input[i] = name_of(op, node->inputs[i]);
    proto.output = ARENA_NEW(op->arena, char *, proto.n_output);
    for (size_t i = 0; i < proto.n_output; i++)
        proto.output[i] = "(computed)";

    proto.attribute = ARENA_NEW(op->arena, Onnx__Attribute *, MAX_PLAIN_ATTRIBUTES + op->proto->n_attribute);
    for (int i = 0; i < MAX_PLAIN_ATTRIBUTES; i++)
        if (node->attributes[i].name)
            proto.attribute[proto.n_attribute++] = (Onnx__Attribute *)&node->attributes[i];
    for (size_t i = 0; node->inherits && i < op->proto->n_attribute; i++)
        proto.attribute[proto.n_attribute++] = op->proto->attribute[i];
    return proto;
}

tn_status plain_build(Op *op, const PlainNode *node, Node *results[]) {
    OnnxFile file = *op->file;
    file.opset = node->opset ? node->opset : PLAIN_OPSET;
    Onnx__Node proto = describe(op, node);
    Op part = op_start(op->graph, &file, &proto, op->err);
    for (int i = 0; i < node->input_count; i++)
        part.inputs[i] = node->inputs[i];

    /* Fusion patterns count it as an operator of its own. */
    graph_begin_operator(op->graph, op->graph->origin, op->proto->op_type);
    if (operator_build_part(operator_find(node->type), &part) != TN_OK)
        return error_context(op->err, "in its %s", node->type);

    for (size_t i = 0; node->inherits && i < op->proto->n_attribute; i++)
        op->was_read[i] |= part.was_read[proto.n_attribute - op->proto->n_attribute + i];
    for (int i = 0; i < part.output_count; i++)
        results[i] = part.outputs[i];
    return TN_OK;
}

tn_status plain_binary(Op *op, const char *type, Node *a, Node *b, Node **result) {
    return plain_build(op, &(PlainNode){type, PLAIN_INPUTS(a, b)}, result);
}

tn_status plain_add(Op *op, Node *term, Node **sum) {
    if (!term)
        return TN_OK;
    TRY(op_require_broadcast(op, term, &(*sum)->shape));
    return plain_binary(op, "Add", *sum, term, sum);
}

Node *plain_transpose(Op *op, Node *x) {
    int last = x->shape.rank - 1;
    return last < 1 ? x : plain_move_axis(op, x, last, last - 1);
}

Node *plain_move_axis(Op *op, Node *x, int from, int to) {
    int order[SHAPE_MAX_RANK];
    for (int d = 0, next = 0; d < x->shape.rank; d++) {
        next += next == from;
        order[d] = d == to ? from : next++;
    }
    op->graph->label = "transpose";
    return access_transpose(op->graph, x, order);
}

tn_status plain_refuse_inputs(const Op *op, int first) {
    for (int i = first; i < op->input_count; i++)
        if (op->inputs[i])
            return error_set(op->err, "its input %d, \"%s\", is not supported", i, op->proto->input[i]);
    return TN_OK;
}

tn_status plain_refuse_flag(Op *op, const char *name) {
    return op_int(op, name, 0) ? error_set(op->err, "its attribute \"%s\" must be 0", name) : TN_OK;
}

tn_status plain_require_input(const Op *op, int input) {
    return op_input(op, input) ? TN_OK : error_set(op->err, "its input %d is missing", input);
}

void plain_set_outputs(Op *op, Node *const results[], int count) {
    for (int i = 0; i < MIN(op->output_count, count); i++)
        op->outputs[i] = results[i];
}
