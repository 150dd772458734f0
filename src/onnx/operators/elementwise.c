/* Arithmetic, comparisons, logic and casts, with NumPy's broadcasting. */
#include "onnx/operator.h"
#include "tensor/proto.h"

#include <math.h>

static tn_status load_broadcast(Op *op, int count, Node *const nodes[], Shape *shape, const TeExpr *loads[]) {
    *shape = (Shape){0};
    for (int i = 0; i < count; i++)
        TRY(op_broadcast(op, &nodes[i]->shape, shape));
    for (int i = 0; i < count; i++)
        loads[i] = access_broadcast(op->graph, nodes[i], shape->rank);
    return TN_OK;
}

static tn_status build_unary(Op *op) {
    const Node *x = op->inputs[0];
    op->outputs[0] = op_map(op, &x->shape, te_unary(op->arena, op->row->te_op, op_load(op, x)));
    return TN_OK;
}

/* ONNX rounds an integer quotient toward zero, and the tensor language rounds it down. */
static const TeExpr *divide(Arena *arena, const TeExpr *a, const TeExpr *b) {
    const TeExpr *quotient = te_binary(arena, TE_DIV, a, b), *zero = te_number(arena, a->type, 0);
    if (dtype_info(a->type)->is_float || !dtype_info(a->type)->is_signed)
        return quotient;
    const TeExpr *is_inexact = te_binary(arena, TE_NE, te_binary(arena, TE_MOD, a, b), zero);
    const TeExpr *rounds_up = te_binary(arena, TE_AND, is_inexact, te_binary(arena, TE_LT, quotient, zero));
    return te_binary(arena, TE_ADD, quotient, te_cast(arena, a->type, rounds_up));
}

/* Two inputs, or any number folded from the left. */
static tn_status build_binary(Op *op) {
    Node *result = op->inputs[0];
    for (int i = 1; i < op->input_count; i++) {
        Shape shape;
        const TeExpr *x[2];
        TRY(load_broadcast(op, 2, (Node *[]){result, op->inputs[i]}, &shape, x));
        TeOp how = op->row->te_op;
        result =
            op_map(op, &shape,
                   how == TE_DIV ? divide(op->arena, x[0], x[1]) : te_binary(op->arena, how, x[0], x[1]));
    }
    op->outputs[0] = result;
    return TN_OK;
}

static tn_status build_mean(Op *op) {
    TRY(build_binary(op));
    op->outputs[0] = op_combine_number(op, op->outputs[0], TE_DIV, op->input_count);
    return TN_OK;
}

static tn_status build_equal(Op *op) {
    DType type = op->inputs[0]->type;
    for (int i = 0; i < 2 && (type == DTYPE_F16 || type == DTYPE_BF16); i++)
        op->inputs[i] = op_cast(op, op->inputs[i], DTYPE_F32);
    return build_binary(op);
}

static tn_status build_mod(Op *op) {
    if (op_int(op, "fmod", 0))
        return error_set(op->err, "fmod=1 is not supported");
    return build_binary(op);
}

static bool is_known_scalar(const Node *node) {
    return node->kind == NODE_CONSTANT && shape_elements(&node->shape) == 1;
}

static tn_status build_pow(Op *op) {
    Node *exponent = op->inputs[1] = op_cast(op, op->inputs[1], op->inputs[0]->type);
    Shape shape;
    const TeExpr *x[2];
    TRY(load_broadcast(op, 2, op->inputs, &shape, x));
    double known = is_known_scalar(exponent) ? node_element(exponent, 0).real : NAN;
    const TeExpr *square = te_binary(op->arena, TE_MUL, x[0], x[0]);
    op->outputs[0] = op_map(op, &shape,
                            known == 2   ? square
                            : known == 3 ? te_binary(op->arena, TE_MUL, square, x[0])
                                         : te_binary(op->arena, TE_POW, x[0], x[1]));
    return TN_OK;
}

static tn_status build_where(Op *op) {
    if (op->inputs[1]->type != op->inputs[2]->type)
        return error_set(op->err, "its inputs 1 and 2 must have the same type");
    Shape shape;
    const TeExpr *x[3];
    TRY(load_broadcast(op, 3, op->inputs, &shape, x));
    op->outputs[0] = op_map(op, &shape, te_select(op->arena, x[0], x[1], x[2]));
    return TN_OK;
}

static tn_status build_clip(Op *op) {
    static const struct {
        const char *attribute;
        TeOp how;
    } BOUNDS[] = {{"min", TE_MAX}, {"max", TE_MIN}};
    const Node *x = op->inputs[0];
    const TeExpr *value = op_load(op, x);
    for (int i = 0; i < 2; i++) {
        const Onnx__Attribute *attribute = op_attribute(op, BOUNDS[i].attribute, ATTRIBUTE_FLOAT);
        const TeExpr *bound = attribute ? te_number(op->arena, x->type, attribute->f) : NULL;
        Node *input = op_input(op, i + 1);
        if (input && shape_elements(&input->shape) != 1)
            return error_set(op->err, "its %s must be one value", BOUNDS[i].attribute);
        if (input)
            bound = is_known_scalar(input) ? te_literal(op->arena, x->type, node_element(input, 0))
                                           : op_load(op, graph_reshape(op->graph, input, &(Shape){0}));
        if (bound)
            value = te_binary(op->arena, BOUNDS[i].how, value, bound);
    }
    op->outputs[0] = op_map(op, &x->shape, value);
    return TN_OK;
}

static tn_status build_cast(Op *op) {
    DType type = DTYPE_F32;
    op_int(op, "saturate", 1); /* both only concern 8-bit floats */
    op_string(op, "round_mode", "");
    if (op_input(op, 1))
        type = op->inputs[1]->type;
    else
        TRY(tensor_proto_type(op_int(op, "to", 0), &type, op->err));
    op->outputs[0] = op_cast(op, op->inputs[0], type);
    return TN_OK;
}

const Operator ELEMENTWISE_OPERATORS[] = {
    {"Abs", 1, 1, TE_TAKES_NUMBER, 1, build_unary, .te_op = TE_ABS},
    {"Add", 2, 2, TE_TAKES_NUMBER, 2, build_binary, .te_op = TE_ADD},
    {"And", 2, 2, TE_TAKES_BOOL, 2, build_binary, .te_op = TE_AND},
    {"Cast", 1, 1, TE_TAKES_ANY, 1, .build = build_cast},
    {"CastLike", 2, 2, TE_TAKES_ANY, 1, .build = build_cast},
    {"Ceil", 1, 1, TE_TAKES_FLOAT, 1, build_unary, .te_op = TE_CEIL},
    {"Clip", 1, 3, TE_TAKES_NUMBER, 3, .build = build_clip},
    {"Cos", 1, 1, TE_TAKES_FLOAT, 1, build_unary, .te_op = TE_COS},
    {"Div", 2, 2, TE_TAKES_NUMBER, 2, build_binary, .te_op = TE_DIV},
    {"Equal", 2, 2, TE_TAKES_ANY, 2, build_equal, .te_op = TE_EQ},
    {"Erf", 1, 1, TE_TAKES_FLOAT, 1, build_unary, .te_op = TE_ERF},
    {"Exp", 1, 1, TE_TAKES_FLOAT, 1, build_unary, .te_op = TE_EXP},
    {"Floor", 1, 1, TE_TAKES_FLOAT, 1, build_unary, .te_op = TE_FLOOR},
    {"Greater", 2, 2, TE_TAKES_NUMBER, 2, build_binary, .te_op = TE_GT},
    {"GreaterOrEqual", 2, 2, TE_TAKES_NUMBER, 2, build_binary, .te_op = TE_GE},
    {"Less", 2, 2, TE_TAKES_NUMBER, 2, build_binary, .te_op = TE_LT},
    {"LessOrEqual", 2, 2, TE_TAKES_NUMBER, 2, build_binary, .te_op = TE_LE},
    {"Log", 1, 1, TE_TAKES_FLOAT, 1, build_unary, .te_op = TE_LOG},
    {"Max", 1, ANY_COUNT, TE_TAKES_NUMBER, ANY_COUNT, build_binary, .te_op = TE_MAX},
    {"Mean", 1, ANY_COUNT, TE_TAKES_FLOAT, ANY_COUNT, build_mean, .te_op = TE_ADD},
    {"Min", 1, ANY_COUNT, TE_TAKES_NUMBER, ANY_COUNT, build_binary, .te_op = TE_MIN},
    {"Mod", 2, 2, TE_TAKES_INTEGER, 2, build_mod, .te_op = TE_MOD},
    {"Mul", 2, 2, TE_TAKES_NUMBER, 2, build_binary, .te_op = TE_MUL},
    {"Neg", 1, 1, TE_TAKES_NUMBER, 1, build_unary, .te_op = TE_NEG},
    {"Not", 1, 1, TE_TAKES_BOOL, 1, build_unary, .te_op = TE_NOT},
    {"Or", 2, 2, TE_TAKES_BOOL, 2, build_binary, .te_op = TE_OR},
    {"Pow", 2, 2, TE_TAKES_FLOAT, 1, .build = build_pow},
    {"Round", 1, 1, TE_TAKES_FLOAT, 1, build_unary, .te_op = TE_ROUND},
    {"Sin", 1, 1, TE_TAKES_FLOAT, 1, build_unary, .te_op = TE_SIN},
    {"Sqrt", 1, 1, TE_TAKES_FLOAT, 1, build_unary, .te_op = TE_SQRT},
    {"Sub", 2, 2, TE_TAKES_NUMBER, 2, build_binary, .te_op = TE_SUB},
    {"Sum", 1, ANY_COUNT, TE_TAKES_NUMBER, ANY_COUNT, build_binary, .te_op = TE_ADD},
    {"Tanh", 1, 1, TE_TAKES_FLOAT, 1, build_unary, .te_op = TE_TANH},
    {"Where", 3, 3, TE_TAKES_BOOL, 1, .build = build_where},
    {"Xor", 2, 2, TE_TAKES_BOOL, 2, build_binary, .te_op = TE_NE},
    {0},
};
