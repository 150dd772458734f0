/* Quantised operators. Most dequantise their inputs, apply a standard operator and quantise its result, as
 * the QDQ form of the same model does. */
#include "onnx/operators/families/microsoft/quantised.h"

#include "onnx/operators/families/microsoft/plain.h"
#include "onnx/operators/families/recurrent.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"

#include <string.h>

/* A quantised tensor is three inputs in a row: the integers, the scale and the zero point. */
enum { TENSOR_INPUTS = 3 };

static tn_status require_single_scale(const Op *op, int input) {
    TRY(plain_require_input(op, input));
    if (!sym_shape_is_single(&op->inputs[input]->shape))
        return error_set(op->err, "its input \"%s\" must be one value", op->proto->input[input]);
    return TN_OK;
}

static tn_status dequantise(Op *op, int first, Node **result) {
    TRY(require_single_scale(op, first + 1));
    PlainNode node = {"DequantizeLinear",
                      PLAIN_INPUTS(op->inputs[first], op->inputs[first + 1], op_input(op, first + 2))};
    return plain_build(op, &node, result);
}

/* Sets the output. It has the type of its zero point, which follows its scale, or else that of `like`. */
static tn_status quantise(Op *op, Node *x, int scale, const Node *like) {
    TRY(require_single_scale(op, scale));
    Node *zero = op_input(op, scale + 1);
    PlainNode node = {
        "QuantizeLinear", PLAIN_INPUTS(x, op->inputs[scale], zero),
        .attributes = {PLAIN_INT("output_dtype", dtype_info((zero ? zero : like)->type)->onnx_code)}};
    return plain_build(op, &node, op->outputs);
}

/* Builds a node of one result, whose first input and whose result may have their channels last. */
static tn_status build_in_layout(Op *op, PlainNode node, bool is_channels_last, Node **result) {
    int last = node.inputs[0]->shape.rank - 1;
    if (!is_channels_last)
        return plain_build(op, &node, result);
    if (last < 2)
        return error_set(op->err, "its input must have a batch, a spatial and a channel dimension");

    Node **inputs = arena_copy(op->arena, node.inputs, (size_t)node.input_count * sizeof(Node *));
    inputs[0] = plain_move_axis(op, inputs[0], last, 1);
    node.inputs = inputs;
    TRY(plain_build(op, &node, result));
    if ((*result)->shape.rank != last + 1)
        return error_set(op->err, "its attribute \"channels_last\" is not supported");
    *result = plain_move_axis(op, *result, 1, last);
    return TN_OK;
}

/* "QLinearAdd" gives "Add". */
static const char *plain_type(const Op *op) {
    return op->row->name + strlen("QLinear");
}

/* At opset 13, ReduceMean's axes are an attribute. Softmax names the opset that it means, and has one default
 * axis in all. */
static tn_status build_unary(Op *op) {
    Node *x = NULL;
    TRY(dequantise(op, 0, &x));
    PlainNode node = {plain_type(op), PLAIN_INPUTS(x),
                      .attributes = {PLAIN_INT("axis", op_int(op, "axis", -1))}, .inherits = true,
                      .opset = op_int(op, "opset", 13) < 13 ? 12 : 13};
    TRY(build_in_layout(op, node, op_int(op, "channels_last", 0), &x));
    return quantise(op, x, TENSOR_INPUTS, op->inputs[0]);
}

static tn_status build_binary(Op *op) {
    Node *a = NULL, *b = NULL;
    TRY(dequantise(op, 0, &a));
    TRY(dequantise(op, TENSOR_INPUTS, &b));
    TRY(plain_binary(op, plain_type(op), a, b, &a));
    return quantise(op, a, 2 * TENSOR_INPUTS, op->inputs[0]);
}

static tn_status build_where(Op *op) {
    Node *a = NULL, *b = NULL;
    TRY(dequantise(op, 1, &a));
    TRY(dequantise(op, 1 + TENSOR_INPUTS, &b));
    TRY(plain_build(op, &(PlainNode){"Where", PLAIN_INPUTS(op->inputs[0], a, b)}, &a));
    return quantise(op, a, 1 + 2 * TENSOR_INPUTS, op->inputs[1]);
}

static tn_status build_concat(Op *op) {
    enum { FIRST_PART = 2 };
    int count = (op->input_count - FIRST_PART) / TENSOR_INPUTS;
    if (FIRST_PART + count * TENSOR_INPUTS != op->input_count)
        return error_set(op->err, "each of its tensors must come with a scale and a zero point");

    Node **parts = ARENA_NEW(op->arena, Node *, count), *whole = NULL;
    for (int i = 0; i < count; i++)
        TRY(dequantise(op, FIRST_PART + i * TENSOR_INPUTS, &parts[i]));
    TRY(plain_build(op, &(PlainNode){"Concat", parts, count, .inherits = true}, &whole));
    return quantise(op, whole, 0, op->inputs[FIRST_PART]);
}

/* The standard operator of the same name. */
static tn_status build_standard(Op *op) {
    return plain_build(op, &(PlainNode){op->row->name, op->inputs, op->input_count, .inherits = true},
                       op->outputs);
}

static tn_status build_conv(Op *op) {
    PlainNode node = {"QLinearConv", op->inputs, op->input_count, .inherits = true};
    return build_in_layout(op, node, op_int(op, "channels_last", 0), op->outputs);
}

static tn_status build_max_pool(Op *op) {
    return build_in_layout(op, (PlainNode){"MaxPool", op->inputs, .input_count = 1, .inherits = true}, true,
                           op->outputs);
}

static tn_status multiply_integers(Op *op, ScaledMatrix a, ScaledMatrix b, Node **sum) {
    return plain_build(op, &(PlainNode){"MatMulInteger", PLAIN_INPUTS(a.values, b.values, a.zero, b.zero)},
                       sum);
}

static tn_status scale_sum(Op *op, Node *a_scale, Node *b_scale, Node **sum) {
    Node *scale = NULL;
    TRY(plain_binary(op, "Mul", compose_widen(op, a_scale), compose_widen(op, b_scale), &scale));
    TRY(op_require_broadcast(op, scale, &(*sum)->shape));
    op->graph->label = "cast";
    return plain_binary(op, "Mul", op_cast(op, *sum, DTYPE_F32), scale, sum);
}

tn_status microsoft_scaled_product(Op *op, ScaledMatrix a, ScaledMatrix b, Node **result) {
    TRY(multiply_integers(op, a, b, result));
    return scale_sum(op, a.scale, b.scale, result);
}

static tn_status build_integer_to_float(Op *op) {
    Node *y = NULL;
    TRY(microsoft_scaled_product(op, (ScaledMatrix){op->inputs[0], op->inputs[2], op_input(op, 4)},
                                 (ScaledMatrix){op->inputs[1], op->inputs[3], op_input(op, 5)}, &y));
    TRY(plain_add(op, compose_widen(op, op_input(op, 6)), &y));
    op->outputs[0] = op_cast(op, y, op->inputs[2]->type);
    return TN_OK;
}

/* Quantises `x` to its own range first. */
static tn_status multiply_dynamically(Op *op, Node *x, ScaledMatrix weights, Node **product) {
    Node *a[TENSOR_INPUTS];
    TRY(plain_build(op, &(PlainNode){"DynamicQuantizeLinear", PLAIN_INPUTS(x), .output_count = TENSOR_INPUTS},
                    a));
    return microsoft_scaled_product(op, (ScaledMatrix){a[0], a[1], a[2]}, weights, product);
}

static tn_status build_dynamic_matmul(Op *op) {
    TRY(multiply_dynamically(op, op->inputs[0], (ScaledMatrix){op->inputs[1], op->inputs[2], op_input(op, 3)},
                             op->outputs));
    return plain_add(op, op_input(op, 4), op->outputs);
}

static tn_status build_dynamic_lstm(Op *op) {
    enum { FIRST_SCALE = 8 };
    for (int i = FIRST_SCALE; i < op->row->max_inputs; i++)
        TRY(plain_require_input(op, i));
    return recurrent_build_lstm(op, multiply_dynamically);
}

/* Its bias is in the units of the integer sum. Without a scale for it, the result is a float. */
static tn_status build_gemm(Op *op) {
    enum { BIAS = 2 * TENSOR_INPUTS, Y_SCALE };
    ScaledMatrix factors[2];
    for (int i = 0, first = 0; i < 2; i++, first += TENSOR_INPUTS) {
        Node *x = op->inputs[first];
        if (x->shape.rank != 2)
            return error_set(op->err, "its inputs A and B must be matrices");
        x = op_int(op, i ? "transB" : "transA", 0) ? plain_transpose(op, x) : x;
        factors[i] = (ScaledMatrix){x, op->inputs[first + 1], op->inputs[first + 2]};
    }
    if (factors[0].scale->type != DTYPE_F32)
        return error_set(op->err, "its scales must be f32");
    TRY(require_single_scale(op, 1));

    Node *y = NULL;
    TRY(multiply_integers(op, factors[0], factors[1], &y));
    TRY(plain_add(op, op_input(op, BIAS), &y));
    Node *a_scale = op_combine_number(op, factors[0].scale, TE_MUL, op_float(op, "alpha", 1));
    TRY(scale_sum(op, a_scale, factors[1].scale, &y));
    op->outputs[0] = y;
    return op_input(op, Y_SCALE) ? quantise(op, y, Y_SCALE, op->inputs[0]) : TN_OK;
}

const Operator MICROSOFT_QUANTISED_OPERATORS[] = {
    {"DequantizeLinear", 2, 3, TE_TAKES_INTEGER, 1, build_standard, .domain = MICROSOFT},
    {"DynamicQuantizeLSTM", 3, 12, TE_TAKES_FLOAT, 1, build_dynamic_lstm, .domain = MICROSOFT,
     .needs_fixed = "the hidden size"},
    {"DynamicQuantizeMatMul", 3, 5, TE_TAKES_FLOAT, 1, build_dynamic_matmul, .domain = MICROSOFT},
    {"MatMulIntegerToFloat", 4, 7, TE_TAKES_INTEGER, 1, build_integer_to_float, .domain = MICROSOFT},
    {"NhwcMaxPool", 1, 1, TE_TAKES_INTEGER, 1, build_max_pool, .domain = MICROSOFT},
    {"QGemm", 6, 9, TE_TAKES_INTEGER, 1, build_gemm, .domain = MICROSOFT},
    {"QLinearAdd", 2, 8, TE_TAKES_INTEGER, 1, build_binary, .domain = MICROSOFT},
    {"QLinearAveragePool", 2, 5, TE_TAKES_INTEGER, 1, build_unary, .domain = MICROSOFT},
    {"QLinearConcat", 5, ANY_COUNT, TE_TAKES_ANY, 1, build_concat, .domain = MICROSOFT},
    {"QLinearConv", 8, 9, TE_TAKES_INTEGER, 1, build_conv, .domain = MICROSOFT,
     .needs_fixed = "its weights' shape and its data's channels"},
    {"QLinearGlobalAveragePool", 2, 5, TE_TAKES_INTEGER, 1, build_unary, .domain = MICROSOFT},
    {"QLinearLeakyRelu", 2, 5, TE_TAKES_INTEGER, 1, build_unary, .domain = MICROSOFT},
    {"QLinearMul", 2, 8, TE_TAKES_INTEGER, 1, build_binary, .domain = MICROSOFT},
    {"QLinearReduceMean", 2, 5, TE_TAKES_INTEGER, 1, build_unary, .domain = MICROSOFT},
    {"QLinearSigmoid", 2, 5, TE_TAKES_INTEGER, 1, build_unary, .domain = MICROSOFT},
    {"QLinearSoftmax", 2, 5, TE_TAKES_INTEGER, 1, build_unary, .domain = MICROSOFT},
    {"QLinearWhere", 9, 9, TE_TAKES_BOOL, 1, build_where, .domain = MICROSOFT},
    {"QuantizeLinear", 2, 3, TE_TAKES_ANY, 1, build_standard, .domain = MICROSOFT},
    {0},
};
