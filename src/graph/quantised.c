#include "graph/quantised.h"

#include "graph/access.h"

#include <math.h>

enum { SIGN_BIT = 0x80 };

static bool is_byte(DType type) {
    return type == DTYPE_U8 || type == DTYPE_I8;
}

const TeExpr *quantised_to_value(Arena *arena, const Quantised *integers) {
    DType type = integers->scale ? DTYPE_F32 : DTYPE_I32;
    const TeExpr *value = te_cast(arena, type, integers->operand);
    if (integers->zero)
        value = te_binary(arena, TE_SUB, value, te_cast(arena, type, integers->zero));
    return integers->scale ? te_binary(arena, TE_MUL, value, integers->scale) : value;
}

const TeExpr *quantised_from_value(Arena *arena, const Quantised *values, DType type) {
    const TeExpr *steps = te_unary(arena, TE_ROUND, te_binary(arena, TE_DIV, values->operand, values->scale));
    if (values->zero)
        steps = te_binary(arena, TE_ADD, steps, te_cast(arena, DTYPE_F32, values->zero));
    return te_cast(arena, type, steps);
}

/* Takes `op` of a zero point of this type off the expression, if it is there. */
static const TeExpr *before_zero(const TeExpr *expr, TeOp op, Quantised *quantised) {
    if (expr->op != op || expr->args[1]->op != TE_CAST || !is_byte(expr->args[1]->args[0]->type))
        return expr;
    quantised->zero = expr->args[1]->args[0];
    return expr->args[0];
}

bool quantised_is_dequantiser(const Graph *graph, const Node *node, Quantised *integers) {
    const TeExpr *expr = node->stage.body;
    *integers = (Quantised){0};
    if (node->kind != NODE_STAGE || node->stage.reduce_count > 0)
        return false;
    if (node->type == DTYPE_F32 && expr->op == TE_MUL) {
        integers->scale = expr->args[1];
        expr = expr->args[0];
    } else if (node->type != DTYPE_I32) {
        return false;
    }
    expr = before_zero(expr, TE_SUB, integers);
    if (expr->op != TE_CAST)
        return false;
    integers->operand = expr->args[0];
    return is_byte(integers->operand->type) && access_is_identity(graph, integers->operand, &node->shape) &&
           (!integers->zero || integers->zero->type == integers->operand->type);
}

bool quantised_is_quantiser(const Graph *graph, const Node *node, Quantised *values) {
    *values = (Quantised){0};
    if (node->kind != NODE_STAGE || !node->stage.is_quantiser || !is_byte(node->type) ||
        node->stage.body->op != TE_CAST)
        return false;
    const TeExpr *expr = before_zero(node->stage.body->args[0], TE_ADD, values);
    if (expr->op != TE_ROUND || expr->type != DTYPE_F32 || expr->args[0]->op != TE_DIV)
        return false;
    values->operand = expr->args[0]->args[0];
    values->scale = expr->args[0]->args[1];
    return access_is_identity(graph, values->operand, &node->shape);
}

static const Node *constant_behind(const Graph *graph, const TeExpr *expr) {
    const Node *node = expr && expr->op == TE_LOAD ? graph_loaded(graph, expr) : NULL;
    return node && node->kind == NODE_CONSTANT ? node : NULL;
}

const TeExpr *quantised_unless_zero(const Graph *graph, const TeExpr *zero) {
    const Node *constant = constant_behind(graph, zero);
    for (int64_t i = 0; constant && i < node_element_count(constant); i++)
        if (node_element(constant, i).integer != 0)
            return zero;
    return constant ? NULL : zero;
}

bool quantised_keeps_order(const Graph *graph, const Quantised *quantised) {
    const Node *constant = constant_behind(graph, quantised->scale);
    for (int64_t i = 0; constant && i < node_element_count(constant); i++)
        if (!isnormal((float)node_element(constant, i).real) || node_element(constant, i).real < 0)
            return false;
    return constant != NULL;
}

Node *quantised_append_dequantiser(Graph *graph, const SymShape *shape, const Quantised *integers) {
    Stage stage = {.body = quantised_to_value(graph->arena, integers)};
    bool may_be_weights = is_byte(integers->operand->type) && shape->rank > 1 && !sym_shape_is_empty(shape);
    return may_be_weights ? graph_append(graph, shape, stage) : graph_compute(graph, shape, stage);
}

Node *quantised_append_quantiser(Graph *graph, const SymShape *shape, const Quantised *values, DType type) {
    return graph_compute(
        graph, shape,
        (Stage){.body = quantised_from_value(graph->arena, values, type), .is_quantiser = true});
}

const TeExpr *quantised_flip(Arena *arena, const TeExpr *integer) {
    const TeExpr *bit = te_literal(arena, integer->type, (Scalar){.integer = SIGN_BIT});
    return te_cast(arena, integer->type == DTYPE_U8 ? DTYPE_I8 : DTYPE_U8,
                   te_binary(arena, TE_BIT_XOR, integer, bit));
}

const TeExpr *quantised_flip_zero(Graph *graph, const SymShape *shape, const TeExpr *zero, DType type) {
    if (zero)
        return quantised_unless_zero(graph,
                                     access_fold_constant(graph, shape, quantised_flip(graph->arena, zero)));
    const Node *middle = graph_constant(graph, type, &(SymShape){0}, g_bytes_new(&(uint8_t){SIGN_BIT}, 1));
    return access_broadcast(graph, middle, shape->rank);
}

/* The node that `node` is the flip of, or null. */
static Node *before_flip(const Graph *graph, const Node *node) {
    const TeExpr *body = node->stage.body;
    if (node->kind != NODE_STAGE || node->stage.reduce_count > 0 || body->op != TE_CAST ||
        body->args[0]->op != TE_BIT_XOR)
        return NULL;
    const TeExpr *load = body->args[0]->args[0];
    bool is_flip = is_byte(load->type) && access_is_identity(graph, load, &node->shape) &&
                   te_equal(body, quantised_flip(graph->arena, load));
    return is_flip ? graph_loaded(graph, load) : NULL;
}

Quantised quantised_with_type(Graph *graph, const SymShape *shape, Quantised integers, DType type) {
    if (integers.operand->type == type)
        return integers;
    const Node *flipped = before_flip(graph, graph_loaded(graph, integers.operand));
    if (!flipped)
        flipped =
            graph_compute(graph, shape, (Stage){.body = quantised_flip(graph->arena, integers.operand)});
    integers.operand = access_broadcast(graph, flipped, shape->rank);
    integers.zero = quantised_flip_zero(graph, shape, integers.zero, type);
    return integers;
}

Quantised quantised_substitute(Arena *arena, Quantised quantised, const TeExpr *const values[]) {
    const TeExpr **parts[] = {&quantised.operand, &quantised.zero, &quantised.scale};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        *parts[i] = *parts[i] ? te_substitute(arena, *parts[i], values) : NULL;
    return quantised;
}

uint32_t quantised_parameter_axes(const Quantised *quantised) {
    return (quantised->zero ? quantised->zero->axes : 0) | (quantised->scale ? quantised->scale->axes : 0);
}
