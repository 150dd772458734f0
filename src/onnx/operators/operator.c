#include "onnx/operators/operator.h"

static tn_status check_inputs(const Operator *row, const Op *op) {
    if (op->input_count > row->max_inputs)
        return error_set(op->err, "it has %d inputs, and takes at most %d", op->input_count, row->max_inputs);
    int required = row->max_inputs == ANY_COUNT ? MAX(op->input_count, row->min_inputs) : row->min_inputs;
    for (int i = 0; i < required; i++)
        if (!op_input(op, i))
            return error_set(op->err, "its input %d is missing", i);
    for (int i = 0; !row->takes_containers && i < op->input_count; i++)
        if (node_is_container(op->inputs[i]))
            return error_set(op->err, "its input %d must be a tensor, not a sequence or an optional", i);
    for (int i = 0; !row->takes_small_integers && !row->keeps_bits && i < op->input_count; i++)
        if (op->inputs[i] && op->inputs[i]->bits)
            return error_set(op->err, "its input %d has %d bits, and such integers can only be dequantised",
                             i, op->inputs[i]->bits);
    const Node *first = required ? op_input(op, 0) : NULL;
    if (first && !te_takes(row->takes, first->type))
        return error_set(op->err, "the type %s is not supported here", dtype_info(first->type)->name);
    for (int i = 1; i < MIN(row->same_type_inputs, op->input_count); i++)
        if (op->inputs[i] && op->inputs[i]->type != op->inputs[0]->type)
            return error_set(op->err, "its inputs 0 and %d must have the same type", i);
    return TN_OK;
}

/* "GlobalAveragePool" gives "global_average_pool". */
static const char *label_of(Arena *arena, const char *name) {
    g_autoptr(GString) label = g_string_new(NULL);
    for (const char *c = name; *c; c++) {
        if (c > name + 1 && g_ascii_isupper(*c) && g_ascii_islower(c[-1]) && !g_str_has_prefix(c - 2, "NaN"))
            g_string_append_c(label, '_');
        g_string_append_c(label, g_ascii_tolower(*c));
    }
    return arena_printf(arena, "%s", label->str);
}

/* Inputs of another type than the first are left to the operator. */
static tn_status build_widened(const Operator *row, Op *op) {
    DType type = op->inputs[0]->type;
    for (int i = 0; i < op->input_count; i++)
        if (op->inputs[i] && op->inputs[i]->type == type)
            op->inputs[i] = op_cast(op, op->inputs[i], DTYPE_F32);
    TRY(row->build(op));
    for (int i = 0; i < op->output_count; i++)
        if (op->outputs[i] && op->outputs[i]->type == DTYPE_F32 && !op->has_output_type[i])
            op->outputs[i] = op_cast(op, op->outputs[i], type);
    return TN_OK;
}

/* Only in a graph that will be built again can this change a shape. The operator then learns more from sizes
 * that are in the same symbols. */
static void simplify_inputs(Op *op) {
    for (int i = 0; i < op->input_count; i++) {
        Node *input = op->inputs[i];
        SymShape simple = input ? size_facts_simplify_shape(&op->graph->sizes, &input->shape) : (SymShape){0};
        if (input && input->kind != NODE_CONSTANT && !sym_shape_is_fixed(&simple))
            input->shape = simple;
    }
}

tn_status operator_build_part(const Operator *row, Op *op) {
    op->row = row;
    op->graph->label = label_of(op->arena, row->name);
    TRY(check_inputs(row, op));
    simplify_inputs(op);
    op->given_inputs = arena_copy(op->arena, op->inputs, (size_t)op->input_count * sizeof(Node *));
    if (op->file->opset < 6)
        op_ints(op, "consumed_inputs"); /* a hint about memory */
    const Node *first = op_input(op, 0);
    bool is_narrow = row->takes != TE_TAKES_ANY && first && dtype_is_half(first->type);
    TRY(is_narrow ? build_widened(row, op) : row->build(op));
    if (row->keeps_bits && first && first->bits)
        op->outputs[0]->bits = first->bits;
    return TN_OK;
}

tn_status operator_build(const Operator *row, Op *op) {
    TRY(operator_build_part(row, op));
    for (size_t i = 0; i < op->proto->n_attribute; i++) {
        const char *name = op->proto->attribute[i]->name;
        if (op->was_read[i])
            continue;
        error_format(op->err, "its attribute \"%s\" is not supported", name ? name : "");
        return error_hint(op->err, "export for another opset, or state the operator yourself with --define");
    }
    return TN_OK;
}
