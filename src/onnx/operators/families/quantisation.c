/* QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear, and the helpers of quantisation.h. */
#include "onnx/operators/families/quantisation.h"

#include "graph/quantised.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/coordinates.h"
#include "tensor/bit_fields.h"
#include "tensor/proto.h"

#include <inttypes.h>

static tn_status require_type(const Op *op, int input, bool is_right, const char *wanted) {
    if (is_right)
        return TN_OK;
    return error_set(op->err, "its input \"%s\" must be %s", op->proto->input[input], wanted);
}

static tn_status require_bytes(const Op *op, int input) {
    DType type = op->inputs[input]->type;
    return require_type(op, input, type == DTYPE_I8 || type == DTYPE_U8, "i8 or u8");
}

static tn_status require_scale(const Op *op, int input) {
    DType type = op->inputs[input]->type;
    return require_type(op, input, dtype_info(type)->is_float && type != DTYPE_F64, "f32, f16 or bf16");
}

static tn_status require_zero(const Op *op, int input, DType type) {
    return require_type(op, input, !op_input(op, input) || op->inputs[input]->type == type,
                        dtype_info(type)->name);
}

/* A scale or a zero point, read from a stage of this shape; null if the input is omitted. It is one value,
 * or, unless `along` is negative, one for each index of that dimension or a tensor that broadcasts. A scale
 * is read as f32. */
static tn_status read_parameter(Op *op, int input, const SymShape *shape, int along, const TeExpr **result) {
    Node *node = compose_widen(op, op_input(op, input));
    *result = NULL;
    if (!node)
        return TN_OK;

    Size count = sym_shape_elements(&node->shape);
    bool may_vary = along >= 0 && along < shape->rank;
    if (size_is(count, 1)) {
        node = graph_reshape(op->graph, node, &(SymShape){0});
    } else if (may_vary && node->shape.rank == 1 && op_assume_equal(op, count, shape->dims[along])) {
        SymShape spread = {.rank = shape->rank - along};
        for (int d = 0; d < spread.rank; d++)
            spread.dims[d] = d ? size_of(1) : count;
        node = graph_reshape(op->graph, node, &spread);
    } else if (!may_vary || node->shape.rank == 1 || op_require_broadcast(op, node, shape) != TN_OK) {
        return error_set(op->err, "its input \"%s\" must be one value%s", op->proto->input[input],
                         may_vary ? arena_printf(op->arena, ", or one for each index of dimension %d", along)
                                  : "");
    }
    *result = access_broadcast(op->graph, node, shape->rank);
    return TN_OK;
}

tn_status quantisation_centre(Op *op, int input, int zero_input, int along, Node **result) {
    const Node *node = op->inputs[input];
    Quantised integers = {.operand = op_load(op, node)};
    TRY(require_bytes(op, input));
    TRY(require_zero(op, zero_input, node->type));
    TRY(read_parameter(op, zero_input, &node->shape, along, &integers.zero));
    integers.zero = quantised_unless_zero(op->graph, integers.zero);
    *result = quantised_append_dequantiser(op->graph, &node->shape, &integers);
    return TN_OK;
}

tn_status quantisation_finish(Op *op, Node *sum, int a_along, int b_along) {
    const SymShape *shape = &sum->shape;
    const TeExpr *a_scale = NULL, *b_scale = NULL, *y_scale = NULL, *zero = NULL;
    TRY(require_scale(op, QLINEAR_A_SCALE));
    TRY(require_scale(op, QLINEAR_B_SCALE));
    TRY(require_scale(op, QLINEAR_Y_SCALE));
    TRY(require_bytes(op, QLINEAR_Y_ZERO));

    TRY(read_parameter(op, QLINEAR_A_SCALE, shape, a_along, &a_scale));
    TRY(read_parameter(op, QLINEAR_B_SCALE, shape, b_along, &b_scale));
    TRY(read_parameter(op, QLINEAR_Y_SCALE, shape, a_along, &y_scale));
    TRY(read_parameter(op, QLINEAR_Y_ZERO, shape, a_along, &zero));

    op->graph->label = "quantize";
    const TeExpr *factor = te_binary(op->arena, TE_DIV, times(op, a_scale, b_scale), y_scale);
    const TeExpr *steps = times(op, te_cast(op->arena, DTYPE_F32, op_load(op, sum)),
                                access_fold_constant(op->graph, shape, factor));
    steps = te_unary(op->arena, TE_ROUND, steps);
    if (quantised_unless_zero(op->graph, zero))
        steps = plus(op, steps, access_fold_constant(op->graph, shape, te_cast(op->arena, DTYPE_F32, zero)));
    Stage stage = {.body = te_cast(op->arena, op->inputs[QLINEAR_Y_ZERO]->type, steps), .is_quantiser = true};
    return op_compute(op, shape, stage, &op->outputs[0]);
}

enum { LINEAR_X, LINEAR_SCALE, LINEAR_ZERO };

static tn_status read_blocked(Op *op, int input, int axis, int64_t block, const TeExpr **result) {
    const Node *node = compose_widen(op, op_input(op, input));
    SymShape shape = op->inputs[LINEAR_X]->shape;
    shape.dims[axis] = size_ceil_div(shape.dims[axis], MIN(block, SHAPE_MAX_ELEMENTS));
    TRY(compose_require_shape(op, input, &shape));
    const TeExpr *index = size_is(shape.dims[axis], 1)
                              ? te_index(op->arena, 0)
                              : by_index(op, te_axis(op->arena, axis), TE_DIV, block);
    *result = node ? expr_along(op, node, axis, index) : NULL;
    return TN_OK;
}

/* The scale and the zero point of a QuantizeLinear or a DequantizeLinear. */
static tn_status read_parameters(Op *op, DType type, Quantised *quantised) {
    const SymShape *shape = &op->inputs[LINEAR_X]->shape;
    int64_t block = op_int(op, "block_size", 0), given_axis = op_int(op, "axis", 1);
    int axis = -1;
    TRY(require_scale(op, LINEAR_SCALE));
    TRY(require_zero(op, LINEAR_ZERO, type));
    if (block < 0)
        return error_set(op->err, "its block_size is %" PRId64, block);
    if (!sym_shape_is_single(&op->inputs[LINEAR_SCALE]->shape))
        TRY(op_axis(op, given_axis, shape->rank, &axis));
    if (block > 0 && axis >= 0) {
        TRY(read_blocked(op, LINEAR_SCALE, axis, block, &quantised->scale));
        TRY(read_blocked(op, LINEAR_ZERO, axis, block, &quantised->zero));
    } else {
        TRY(read_parameter(op, LINEAR_SCALE, shape, axis, &quantised->scale));
        TRY(read_parameter(op, LINEAR_ZERO, shape, axis, &quantised->zero));
    }
    quantised->zero = quantised_unless_zero(op->graph, quantised->zero);
    return TN_OK;
}

/* An attribute that names a type, where 0 leaves it open. */
static tn_status read_type(Op *op, const char *name, DType *type) {
    int64_t code = op_int(op, name, 0);
    return code ? tensor_proto_type(code, type, op->err) : TN_OK;
}

static Node *saturated(Op *op, const Node *bytes, FieldType field) {
    int low = field.is_signed ? -(1 << (field.bits - 1)) : 0;
    const TeExpr *raised = by_number(op, op_load(op, bytes), TE_MAX, low);
    Node *node = op_map(op, &bytes->shape, by_number(op, raised, TE_MIN, low + (1 << field.bits) - 1));
    node->bits = field.bits;
    return node;
}

static tn_status build_quantise(Op *op) {
    Node *x = op->inputs[LINEAR_X];
    DType type = op_input(op, LINEAR_ZERO) ? op->inputs[LINEAR_ZERO]->type : DTYPE_U8;
    DType precision = op->inputs[LINEAR_SCALE]->type;
    op_int(op, "saturate", 1); /* it only concerns 8-bit floats */
    FieldType field = {op_input(op, LINEAR_ZERO) ? op->inputs[LINEAR_ZERO]->bits : 0, type == DTYPE_I8};
    if (field_type_from_onnx(op_int(op, "output_dtype", 0), &field))
        type = field.is_signed ? DTYPE_I8 : DTYPE_U8;
    else
        TRY(read_type(op, "output_dtype", &type));
    TRY(read_type(op, "precision", &precision));
    TRY(require_type(op, LINEAR_X, dtype_info(x->type)->is_float || x->type == DTYPE_I32, "a float or i32"));
    if (dtype_info(type)->is_float || type == DTYPE_BOOL || dtype_info(type)->bytes > 2)
        return error_set(op->err, "it quantises to %s, and only integers of up to 16 bits are supported",
                         dtype_info(type)->name);
    if (!dtype_info(precision)->is_float)
        return error_set(op->err, "its precision must be a float type");

    Quantised values = {0};
    TRY(read_parameters(op, type, &values));

    op->graph->label = "quantize";
    values.operand = op_load(op, op_cast(op, x, DTYPE_F32));
    if (dtype_info(precision)->bytes == 2) { /* the quotient is rounded to that first */
        Node *steps = op_map(op, &x->shape, te_binary(op->arena, TE_DIV, values.operand, values.scale));
        values.operand = op_load(op, compose_widen(op, op_round(op, steps, precision)));
        values.scale = te_number(op->arena, DTYPE_F32, 1);
    }
    op->outputs[0] = quantised_append_quantiser(op->graph, &x->shape, &values, type);
    if (field.bits)
        op->outputs[0] = saturated(op, op->outputs[0], field);
    return TN_OK;
}

static tn_status build_dequantise(Op *op) {
    const Node *x = op->inputs[LINEAR_X];
    DType type = op->inputs[LINEAR_SCALE]->type;
    Quantised integers = {.operand = op_load(op, x)};
    TRY(read_type(op, "output_dtype", &type));
    TRY(require_type(op, LINEAR_X, dtype_info(x->type)->bytes <= 4, "an integer of at most 32 bits"));
    TRY(read_parameters(op, x->type, &integers));
    if (!dtype_info(type)->is_float)
        return error_set(op->err, "its output_dtype must be a float type");
    op->graph->label = "dequantize";
    op->outputs[0] = op_cast(op, quantised_append_dequantiser(op->graph, &x->shape, &integers), type);
    return TN_OK;
}

/* The least or the greatest of the values and zero. Rows come first, so that threads can share them. */
static const TeExpr *extreme_of(Op *op, Node *x, TeOp reducer) {
    if (x->shape.rank > 1)
        x = op_reduce(op, x, reducer, 1U << (x->shape.rank - 1));
    const TeExpr *extreme = op_load(op, op_reduce(op, x, reducer, ~0U));
    return by_number(op, extreme, reducer, 0);
}

static tn_status build_dynamic_quantise(Op *op) {
    enum { STEPS = 255 };
    Arena *arena = op->arena;
    Node *x = op->inputs[0];
    TRY(require_type(op, 0, x->type == DTYPE_F32, "f32"));
    op->graph->label = "quantize";
    const TeExpr *min = extreme_of(op, x, TE_MIN), *width = minus(op, extreme_of(op, x, TE_MAX), min);
    Node *scale = op_map(op, &(SymShape){0},
                         te_select(arena, by_number(op, width, TE_EQ, 0), te_number(arena, DTYPE_F32, 1),
                                   by_number(op, width, TE_DIV, STEPS)));
    Quantised values = {.operand = te_unary(arena, TE_NEG, min), .scale = op_load(op, scale)};
    Node *zero = quantised_append_quantiser(op->graph, &(SymShape){0}, &values, DTYPE_U8);
    values = (Quantised){op_load(op, x), op_load(op, zero), values.scale};
    Node *results[] = {quantised_append_quantiser(op->graph, &x->shape, &values, DTYPE_U8), scale, zero};
    for (int i = 0; i < MIN(op->output_count, (int)G_N_ELEMENTS(results)); i++)
        op->outputs[i] = results[i];
    return TN_OK;
}

const Operator QUANTISATION_OPERATORS[] = {
    {"DequantizeLinear", 2, 3, TE_TAKES_INTEGER, 1, .build = build_dequantise, .takes_small_integers = true},
    {"DynamicQuantizeLinear", 1, 1, TE_TAKES_ANY, 1, .build = build_dynamic_quantise},
    {"QuantizeLinear", 2, 3, TE_TAKES_ANY, 1, .build = build_quantise, .takes_small_integers = true},
    {0},
};
