/* Optionals (shared/container.h). */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/container.h"

/* ONNX's AttributeProto.AttributeType for a type. */
enum { TYPE_ATTRIBUTE = 13 };

static Node *truth(Op *op, bool value) {
    return op_map(op, &(SymShape){0}, te_number(op->arena, DTYPE_BOOL, value));
}

/* An empty one gets its type from whatever takes its place. */
static tn_status build_optional(Op *op) {
    Node *content = op_input(op, 0);
    op_attribute(op, "type", (AttributeType)TYPE_ATTRIBUTE);
    Container optional = content ? container_open(op, content) : container_list(op, NULL, 0);
    if (optional.is_present)
        return error_set(op->err, "its input must be a tensor or a sequence");
    optional.is_sequence &= content != NULL;
    optional.is_present = truth(op, content != NULL);
    op->outputs[0] = container_close(op, optional);
    return TN_OK;
}

static tn_status build_has_element(Op *op) {
    Node *value = op_input(op, 0), *is_present = value ? container_open(op, value).is_present : NULL;
    op->outputs[0] = is_present ? is_present : truth(op, value != NULL);
    return TN_OK;
}

static tn_status build_get_element(Op *op) {
    return container_unwrap(op, op->inputs[0], op->outputs);
}

const Operator OPTIONAL_OPERATORS[] = {
    {"Optional", 0, 1, TE_TAKES_ANY, 0, build_optional, .takes_containers = true},
    {"OptionalGetElement", 1, 1, TE_TAKES_ANY, 0, build_get_element, .takes_containers = true},
    {"OptionalHasElement", 0, 1, TE_TAKES_ANY, 0, build_has_element, .takes_containers = true},
    {0},
};
