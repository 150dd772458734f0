#include "onnx/operators/shared/routines.h"

#include "onnx/operators/shared/operands.h"

tn_status routine_integer(Op *op, int input, const char *name, const TeExpr **value) {
    if (!te_takes(TE_TAKES_INTEGER, op->inputs[input]->type))
        return error_set(op->err, "its %s must be one integer", name);
    return operand_read(op, input, DTYPE_I64, value);
}

tn_status routine_count(Op *op, const Node *scalar, Size bound, Size guess, Size *count) {
    *count = size_of(0);
    return size_is(bound, 0) ? TN_OK : op_read_size(op, op_element(op, scalar, 0), bound, guess, count);
}

Node *routine_numbers(Op *op, Node *node, tuned_number *number) {
    static const DType TYPES[TUNED_NUMBER_COUNT] = {DTYPE_F32, DTYPE_F64, DTYPE_I64, DTYPE_U64};
    if (dtype_info(node->type)->is_float)
        *number = node->type == DTYPE_F64 ? TUNED_F64 : TUNED_F32;
    else
        *number = node->type == DTYPE_U64 ? TUNED_U64 : TUNED_I64;
    return op_cast(op, node, TYPES[*number]);
}

Node *routine_sort_keys(Op *op, Node *node, bool is_falling) {
    Arena *arena = op->arena;
    node = compose_widen(op, node);
    const DTypeInfo *info = dtype_info(node->type);
    DType type = info->bytes > 4 ? DTYPE_U64 : DTYPE_U32;
    const TeExpr *ones = te_cast(arena, type, te_index(arena, -1));
    const TeExpr *sign = te_cast(arena, type, te_index(arena, type == DTYPE_U64 ? INT64_MIN : INT32_MIN));

    const TeExpr *value = op_load(op, node);
    const TeExpr *key = info->is_float ? te_bitcast(arena, type, value) : te_cast(arena, type, value);
    if (info->is_float) {
        key = te_select(arena, expr_with(op, value, TE_LT, 0), expr_binary(op, key, TE_BIT_XOR, ones),
                        expr_binary(op, key, TE_BIT_OR, sign));
        key = te_select(arena, expr_binary(op, value, TE_EQ, value), key, ones);
    } else if (info->is_signed) {
        key = expr_binary(op, key, TE_BIT_XOR, sign);
    }
    return op_map(op, &node->shape, is_falling ? expr_binary(op, key, TE_BIT_XOR, ones) : key);
}

/* Whether all its bits are known to be 0. */
static bool is_all_zeros(Node *node) {
    node = node_storage(node);
    if (node->kind == NODE_STAGE)
        return node->stage.reduce_count == 0 && node->stage.body->op == TE_LITERAL &&
               node->stage.body->value.integer == 0;
    if (node->kind != NODE_CONSTANT)
        return false;

    size_t count = 0, zeros = 0;
    const char *bytes = g_bytes_get_data(node->data, &count);
    while (zeros < count && bytes[zeros] == 0)
        zeros++;
    return zeros == count;
}

/* Data that is all zeros is neither stored nor copied. */
Node *routine_scatter(Op *op, Node *data, Node *targets, Node *updates, Size slots, Size width,
                      tuned_reducer reducer) {
    static const Routine SCATTER = ROUTINE(scatter);
    Node *operands[] = {data, targets, updates}, *result = NULL;
    tuned_number number = TUNED_F32;
    if (reducer != TUNED_REPLACE) {
        operands[0] = routine_numbers(op, data, &number);
        operands[2] = routine_numbers(op, updates, &number);
    }

    TensorType type = {operands[0]->type, data->shape};
    bool is_zero = is_all_zeros(data);
    if (is_zero)
        operands[0] = compose_zeros(op, type.type, &(SymShape){0});
    const Size sizes[] = {slots,
                          sym_shape_elements(&targets->shape),
                          width,
                          size_of(dtype_info(type.type)->bytes),
                          size_of(reducer),
                          size_of(number),
                          size_of(is_zero)};
    graph_call_routine(op->graph, &(RoutineCall){&SCATTER, sizes, .size_count = G_N_ELEMENTS(sizes)},
                       operands, G_N_ELEMENTS(operands), &type, 1, &result);
    return op_cast(op, result, data->type);
}
