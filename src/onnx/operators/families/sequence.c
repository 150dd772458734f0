/* Making sequences, and reading and changing their items (shared/container.h). */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/container_flow.h"

/* An empty sequence gets its type from its first item. */
static tn_status build_construct(Op *op) {
    if (op->input_count == 0)
        op_int(op, "dtype", 0);
    op->outputs[0] = container_close(op, container_list(op, op->inputs, op->input_count));
    return TN_OK;
}

static tn_status build_length(Op *op) {
    Container sequence;
    TRY(container_input(op, 0, &sequence));
    op->outputs[0] = op_map(op, &(SymShape){0}, te_size(op->arena, container_length(&sequence)));
    return TN_OK;
}

/* Reads the sequence, and a position in it. A negative one counts from the end, and an omitted one is `usual`
 * from there. */
static tn_status read_place(Op *op, int input, int usual, Container *sequence, Size *position) {
    TRY(container_input(op, 0, sequence));
    const Node *given = op_input(op, input);
    Size length = container_length(sequence);
    *position = size_plus(length, usual);
    if (!given)
        return TN_OK;

    if (node_is_container(given) || !sym_shape_is_single(&given->shape))
        return error_set(op->err, "its position must be one integer");
    TRY(compose_require_indices(op, given));
    const TeExpr *value = expr_wrap(op, op_element(op, given, 0), length);
    return te_is_size(value, position) ? TN_OK
                                       : op_read_size(op, value, size_invalid(), size_of(1), position);
}

static tn_status build_at(Op *op) {
    Container sequence;
    Size position;
    TRY(read_place(op, 1, 0, &sequence, &position));
    return container_at(op, &sequence, position, op->outputs);
}

static tn_status build_insert(Op *op) {
    Container sequence;
    Size position;
    if (node_is_container(op->inputs[1]))
        return error_set(op->err, "it can insert only a tensor");
    TRY(read_place(op, 2, 0, &sequence, &position));
    TRY(container_insert(op, &sequence, position, op->inputs[1]));
    op->outputs[0] = container_close(op, sequence);
    return TN_OK;
}

static tn_status build_erase(Op *op) {
    Container sequence;
    Size position;
    TRY(read_place(op, 1, -1, &sequence, &position));
    TRY(container_erase(op, &sequence, position));
    op->outputs[0] = container_close(op, sequence);
    return TN_OK;
}

static tn_status map_item(void *context, Op *op, Size position, Node *items[]) {
    (void)context;
    Node **inputs = ARENA_NEW(op->arena, Node *, op->input_count);
    for (int i = 0; i < op->input_count; i++) {
        Container input = container_open(op, op->inputs[i]);
        TRY(container_at(op, &input, input.is_sequence ? position : size_of(0), &inputs[i]));
    }

    g_autoptr(GPtrArray) results = g_ptr_array_new();
    TRY(op_build_graph(op, "body", inputs, op->input_count, results));
    for (int k = 0; k < op->output_count; k++) {
        if (results->len != (guint)op->output_count || node_is_container(results->pdata[k]))
            return error_set(op->err, "its body must give one tensor for each of its outputs");
        items[k] = results->pdata[k];
    }
    return TN_OK;
}

/* The body is built for each item of a list, since their shapes may differ, unless they are known to be
 * alike. */
static tn_status build_map(Op *op) {
    Container first, other;
    TRY(container_input(op, 0, &first));
    op_attribute(op, "body", ATTRIBUTE_GRAPH);
    for (int i = 1; i < op->input_count; i++) {
        if (!node_is_container(op->inputs[i]))
            continue;
        TRY(container_input(op, i, &other));
        if (!op_assume_equal(op, container_length(&first), container_length(&other)))
            return error_set(op->err, "its sequences must have one length");
    }
    return container_generate(op, container_length(&first), !first.rows, op->output_count, map_item, NULL,
                              op->outputs);
}

const Operator SEQUENCE_OPERATORS[] = {
    {"SequenceAt", 2, 2, TE_TAKES_ANY, 0, build_at, .takes_containers = true},
    {"SequenceConstruct", 1, ANY_COUNT, TE_TAKES_ANY, ANY_COUNT, .build = build_construct},
    {"SequenceEmpty", 0, 0, TE_TAKES_ANY, 0, .build = build_construct},
    {"SequenceErase", 1, 2, TE_TAKES_ANY, 0, build_erase, .takes_containers = true},
    {"SequenceInsert", 2, 3, TE_TAKES_ANY, 0, build_insert, .takes_containers = true},
    {"SequenceLength", 1, 1, TE_TAKES_ANY, 0, build_length, .takes_containers = true},
    {"SequenceMap", 1, ANY_COUNT, TE_TAKES_ANY, 0, build_map, .takes_containers = true},
    {0},
};
