/* Arithmetic, comparisons, logic, bits and casts, with NumPy's broadcasting. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/formula.h"
#include "onnx/operators/shared/stretch.h"
#include "tensor/proto.h"

#include <inttypes.h>
#include <math.h>

/* It may replace the nodes. */
static tn_status load_broadcast(Op *op, int count, Node *nodes[], SymShape *shape, const TeExpr *loads[]) {
    TRY(stretch_nodes(op, nodes, count));
    *shape = (SymShape){0};
    for (int i = 0; i < count; i++)
        TRY(op_broadcast(op, &nodes[i]->shape, shape));
    for (int i = 0; i < count; i++)
        loads[i] = access_broadcast(op->graph, nodes[i], shape->rank);
    return TN_OK;
}

static tn_status build_unary(Op *op) {
    op->outputs[0] = formula_apply(op, op->row->te_op, op->inputs[0]);
    return TN_OK;
}

/* Before opset 7, broadcast=1 lines the second input up with the first from `axis` on, or at the end. */
static tn_status align_second(Op *op) {
    if (op->file->opset >= 7 || op->input_count != 2)
        return TN_OK;
    const SymShape *target = &op->inputs[0]->shape;
    SymShape shape = op->inputs[1]->shape;
    int64_t spare = target->rank - shape.rank, axis = op_int(op, "axis", spare);
    if (!op_int(op, "broadcast", 0))
        return TN_OK;
    if (!sym_shape_is_single(&shape) && (axis < 0 || axis > spare))
        return error_set(op->err, "its second input does not fit into the first at axis %" PRId64, axis);
    while (!sym_shape_is_single(&shape) && axis + shape.rank < target->rank)
        shape.dims[shape.rank++] = size_of(1);
    op->inputs[1] = graph_reshape(op->graph, op->inputs[1], &shape);
    return op_require_broadcast(op, op->inputs[1], target);
}

typedef const TeExpr *Combination(Op *op, TeOp how, const TeExpr *a, const TeExpr *b);

/* Two inputs, or any number folded from the left. */
static tn_status fold_inputs(Op *op, Combination *combine, TeOp how) {
    TRY(align_second(op));
    Node *result = op->inputs[0];
    for (int i = 1; i < op->input_count; i++) {
        SymShape shape;
        const TeExpr *x[2];
        TRY(load_broadcast(op, 2, (Node *[]){result, op->inputs[i]}, &shape, x));
        result = op_map(op, &shape, combine(op, how, x[0], x[1]));
    }
    op->outputs[0] = result;
    return TN_OK;
}

static const TeExpr *direct(Op *op, TeOp how, const TeExpr *a, const TeExpr *b) {
    return te_binary(op->arena, how, a, b);
}

static const TeExpr *signs_differ(Op *op, const TeExpr *a, const TeExpr *b) {
    return te_binary(op->arena, TE_NE, formula_number(op, a, TE_LT, 0), formula_number(op, b, TE_LT, 0));
}

/* The quotient or the remainder of integers, rounding toward zero where the tensor language rounds down. */
static const TeExpr *truncating(Op *op, TeOp how, const TeExpr *a, const TeExpr *b) {
    Arena *arena = op->arena;
    const TeExpr *result = te_binary(arena, how, a, b);
    if (!dtype_info(a->type)->is_signed)
        return result;
    const TeExpr *is_inexact = formula_number(op, te_binary(arena, TE_MOD, a, b), TE_NE, 0);
    const TeExpr *rounds_up = te_binary(arena, TE_AND, is_inexact, signs_differ(op, a, b));
    if (how == TE_MOD)
        return te_select(arena, rounds_up, te_binary(arena, TE_SUB, result, b), result);
    return te_binary(arena, TE_ADD, result, te_cast(arena, a->type, rounds_up));
}

/* The remainder of floats with the sign of the divisor, even if it is zero. */
static const TeExpr *flooring(Op *op, TeOp how, const TeExpr *a, const TeExpr *b) {
    Arena *arena = op->arena;
    const TeExpr *rest = te_binary(arena, how, a, b);
    const TeExpr *zero = formula_number(op, formula_sign(op, b), TE_MUL, 0);
    const TeExpr *others =
        te_select(arena, signs_differ(op, rest, b), te_binary(arena, TE_ADD, rest, b), rest);
    return te_select(arena, formula_number(op, rest, TE_EQ, 0), zero, others);
}

static tn_status build_binary(Op *op) {
    return fold_inputs(op, direct, op->row->te_op);
}

static tn_status build_div(Op *op) {
    return fold_inputs(op, dtype_info(op->inputs[0]->type)->is_float ? direct : truncating, TE_DIV);
}

static tn_status build_mod(Op *op) {
    int64_t truncates = op_int(op, "fmod", 0);
    if (truncates != 0 && truncates != 1)
        return error_set(op->err, "its fmod must be 0 or 1");
    if (!dtype_info(op->inputs[0]->type)->is_float)
        return fold_inputs(op, truncates ? truncating : direct, TE_MOD);
    if (!truncates && op->file->opset < 28)
        return error_set(op->err, "before opset 28, floats need fmod=1");
    return fold_inputs(op, truncates ? direct : flooring, TE_FMOD);
}

static tn_status build_shift(Op *op) {
    const char *direction = op_string(op, "direction", "");
    if (!g_str_equal(direction, "LEFT") && !g_str_equal(direction, "RIGHT"))
        return error_set(op->err, "its direction must be LEFT or RIGHT, not \"%s\"", direction);
    return fold_inputs(op, direct, g_str_equal(direction, "LEFT") ? TE_SHIFT_LEFT : TE_SHIFT_RIGHT);
}

static const TeExpr *complement(Op *op, const TeExpr *x) {
    return te_binary(op->arena, TE_BIT_XOR, x, te_literal(op->arena, x->type, (Scalar){.integer = -1}));
}

static tn_status build_mean(Op *op) {
    TRY(build_binary(op));
    op->outputs[0] = op_combine_number(op, op->outputs[0], TE_DIV, op->input_count);
    return TN_OK;
}

static tn_status build_equal(Op *op) {
    for (int i = 0; i < 2; i++)
        op->inputs[i] = compose_widen(op, op->inputs[i]);
    return build_binary(op);
}

static bool is_known_scalar(const Node *node) {
    return node->kind == NODE_CONSTANT && sym_shape_is_single(&node->shape);
}

/* By squaring. A negative exponent leaves 0 of any base but 1 and -1. */
static Node *integer_power(Op *op, Node *base, const TeExpr *exponent, const SymShape *shape) {
    Arena *arena = op->arena;
    const TeExpr *one = te_number(arena, base->type, 1),
                 *value = access_broadcast(op->graph, base, shape->rank);
    const TeExpr *is_proper = te_binary(arena, TE_AND, formula_number(op, exponent, TE_LT, 0),
                                        te_binary(arena, TE_NE, te_unary(arena, TE_ABS, value), one));
    Node *result = op_map(op, shape, te_cast(arena, base->type, te_unary(arena, TE_NOT, is_proper)));
    /* Beyond this, only the powers of 0, 1 and -1 fit 64 bits, and they need only the exponent's parity. */
    const TeExpr *limit = formula_number(op, formula_number(op, exponent, TE_BIT_AND, 1), TE_ADD, 62);
    const TeExpr *is_beyond = te_binary(arena, TE_OR, formula_number(op, exponent, TE_LT, 0),
                                        formula_number(op, exponent, TE_GT, 63));
    const TeExpr *bits = op_load(op, op_map(op, shape, te_select(arena, is_beyond, limit, exponent)));
    for (int bit = 1; bit < 64; bit *= 2) {
        const TeExpr *is_set = formula_number(op, formula_number(op, bits, TE_BIT_AND, bit), TE_NE, 0);
        const TeExpr *factor = te_select(arena, is_set, access_broadcast(op->graph, base, shape->rank), one);
        result = op_map(op, shape, formula_product(op, op_load(op, result), factor));
        base = formula_map(op, formula_square, base);
    }
    return result;
}

/* In f32 if that holds both operands exactly: a rounded exponent could change the sign. */
static Node *real_power(Op *op, Node *base, Node *exponent, double known, const SymShape *shape) {
    bool fits = exponent->type == DTYPE_F32 || dtype_info(exponent->type)->bytes < 4 || (float)known == known;
    DType type = base->type == DTYPE_F32 && fits ? DTYPE_F32 : DTYPE_F64;
    const TeExpr *x = access_broadcast(op->graph, op_cast(op, base, type), shape->rank);
    const TeExpr *y = access_broadcast(op->graph, op_cast(op, exponent, type), shape->rank);
    return op_cast(op, op_map(op, shape, te_binary(op->arena, TE_POW, x, y)), base->type);
}

static tn_status build_pow(Op *op) {
    TRY(align_second(op));
    SymShape shape;
    const TeExpr *x[2];
    TRY(load_broadcast(op, 2, op->inputs, &shape, x));
    Node *base = op->inputs[0], *exponent = op->inputs[1];
    if (exponent->type == DTYPE_BOOL)
        return error_set(op->err, "its exponent must be a number");
    double known =
        is_known_scalar(exponent) ? dtype_to_double(exponent->type, node_element(exponent, 0)) : NAN;
    const TeExpr *square = formula_square(op, x[0]);
    if (known == 2 || known == 3)
        op->outputs[0] = op_map(op, &shape, known == 2 ? square : formula_product(op, square, x[0]));
    else if (dtype_info(base->type)->is_float || dtype_info(exponent->type)->is_float)
        op->outputs[0] = real_power(op, base, exponent, known, &shape);
    else
        op->outputs[0] = integer_power(op, base, x[1], &shape);
    return TN_OK;
}

static tn_status build_where(Op *op) {
    if (op->inputs[1]->type != op->inputs[2]->type)
        return error_set(op->err, "its inputs 1 and 2 must have the same type");
    SymShape shape;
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
        if (input && !sym_shape_is_single(&input->shape))
            return error_set(op->err, "its %s must be one value", BOUNDS[i].attribute);
        if (input)
            bound = is_known_scalar(input) ? te_literal(op->arena, x->type, node_element(input, 0))
                                           : op_load(op, graph_reshape(op->graph, input, &(SymShape){0}));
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
    op->outputs[0] = op_round(op, op->inputs[0], type);
    return TN_OK;
}

static tn_status build_bitcast(Op *op) {
    Node *x = op->inputs[0];
    DType type = DTYPE_F32;
    TRY(tensor_proto_type(op_int(op, "to", 0), &type, op->err));
    if (dtype_info(type)->bytes != dtype_info(x->type)->bytes)
        return error_set(op->err, "%s and %s differ in size", dtype_info(x->type)->name,
                         dtype_info(type)->name);
    if (!te_can_bitcast(x->type, type)) /* a bool's byte is 0 or 1 */
        op->outputs[0] = op_cast(op, x, type);
    else if (x->kind == NODE_CONSTANT) /* the evaluator might change a NaN's bits */
        op->outputs[0] = graph_constant(op->graph, type, &x->shape, g_bytes_ref(x->data));
    else
        op->outputs[0] = op_map(op, &x->shape, te_bitcast(op->arena, type, op_load(op, x)));
    return TN_OK;
}

/* Opset 9 allows integers. */
static const TeExpr *error_function(Op *op, const TeExpr *x) {
    const TeExpr *real = dtype_info(x->type)->is_float ? x : te_cast(op->arena, DTYPE_F64, x);
    return te_cast(op->arena, x->type, te_unary(op->arena, TE_ERF, real));
}

const Operator ELEMENTWISE_OPERATORS[] = {
    {"Abs", 1, 1, TE_TAKES_NUMBER, 1, build_unary, .te_op = TE_ABS},
    {"Add", 2, 2, TE_TAKES_NUMBER, 2, build_binary, .te_op = TE_ADD},
    {"And", 2, 2, TE_TAKES_BOOL, 2, build_binary, .te_op = TE_AND},
    {"BitCast", 1, 1, TE_TAKES_ANY, 1, .build = build_bitcast},
    {"BitShift", 2, 2, TE_TAKES_INTEGER, 2, .build = build_shift},
    {"BitwiseAnd", 2, 2, TE_TAKES_INTEGER, 2, build_binary, .te_op = TE_BIT_AND},
    {"BitwiseNot", 1, 1, TE_TAKES_INTEGER, 1, formula_build, .formula = complement},
    {"BitwiseOr", 2, 2, TE_TAKES_INTEGER, 2, build_binary, .te_op = TE_BIT_OR},
    {"BitwiseXor", 2, 2, TE_TAKES_INTEGER, 2, build_binary, .te_op = TE_BIT_XOR},
    {"Cast", 1, 1, TE_TAKES_ANY, 1, .build = build_cast},
    {"CastLike", 2, 2, TE_TAKES_ANY, 1, .build = build_cast},
    {"Ceil", 1, 1, TE_TAKES_FLOAT, 1, build_unary, .te_op = TE_CEIL},
    {"Clip", 1, 3, TE_TAKES_NUMBER, 3, .build = build_clip},
    {"Div", 2, 2, TE_TAKES_NUMBER, 2, .build = build_div},
    {"Equal", 2, 2, TE_TAKES_ANY, 2, build_equal, .te_op = TE_EQ},
    {"Erf", 1, 1, TE_TAKES_NUMBER, 1, formula_build, .formula = error_function},
    {"Exp", 1, 1, TE_TAKES_FLOAT, 1, build_unary, .te_op = TE_EXP},
    {"Expm1", 1, 1, TE_TAKES_FLOAT, 1, build_unary, .te_op = TE_EXPM1},
    {"Floor", 1, 1, TE_TAKES_FLOAT, 1, build_unary, .te_op = TE_FLOOR},
    {"Greater", 2, 2, TE_TAKES_NUMBER, 2, build_binary, .te_op = TE_GT},
    {"GreaterOrEqual", 2, 2, TE_TAKES_NUMBER, 2, build_binary, .te_op = TE_GE},
    {"Less", 2, 2, TE_TAKES_NUMBER, 2, build_binary, .te_op = TE_LT},
    {"LessOrEqual", 2, 2, TE_TAKES_NUMBER, 2, build_binary, .te_op = TE_LE},
    {"Log", 1, 1, TE_TAKES_FLOAT, 1, build_unary, .te_op = TE_LOG},
    {"Log1p", 1, 1, TE_TAKES_FLOAT, 1, build_unary, .te_op = TE_LOG1P},
    {"Max", 1, ANY_COUNT, TE_TAKES_NUMBER, ANY_COUNT, build_binary, .te_op = TE_MAX},
    {"Mean", 1, ANY_COUNT, TE_TAKES_FLOAT, ANY_COUNT, build_mean, .te_op = TE_ADD},
    {"Min", 1, ANY_COUNT, TE_TAKES_NUMBER, ANY_COUNT, build_binary, .te_op = TE_MIN},
    {"Mod", 2, 2, TE_TAKES_NUMBER, 2, .build = build_mod},
    {"Mul", 2, 2, TE_TAKES_NUMBER, 2, build_binary, .te_op = TE_MUL},
    {"Neg", 1, 1, TE_TAKES_NUMBER, 1, build_unary, .te_op = TE_NEG},
    {"Not", 1, 1, TE_TAKES_BOOL, 1, build_unary, .te_op = TE_NOT},
    {"Or", 2, 2, TE_TAKES_BOOL, 2, build_binary, .te_op = TE_OR},
    {"Pow", 2, 2, TE_TAKES_NUMBER, 1, .build = build_pow},
    {"Round", 1, 1, TE_TAKES_FLOAT, 1, build_unary, .te_op = TE_ROUND},
    {"Sqrt", 1, 1, TE_TAKES_FLOAT, 1, build_unary, .te_op = TE_SQRT},
    {"Sub", 2, 2, TE_TAKES_NUMBER, 2, build_binary, .te_op = TE_SUB},
    {"Sum", 1, ANY_COUNT, TE_TAKES_NUMBER, ANY_COUNT, build_binary, .te_op = TE_ADD},
    {"Where", 3, 3, TE_TAKES_BOOL, 1, .build = build_where},
    {"Xor", 2, 2, TE_TAKES_BOOL, 2, build_binary, .te_op = TE_NE},
    {0},
};
