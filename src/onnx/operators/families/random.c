/* Random operators. Each time that a node runs it draws a key, and an element's bits are a hash of that key
 * and the element's position (runtime/random_key.h). */
#include "graph/control_flow.h"
#include "onnx/operators/families/microsoft/plain.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/operands.h"
#include "runtime/random_key.h"
#include "tensor/proto.h"

#include <math.h>
#include <string.h>

enum { DRAWN_BITS = 64 };

static const TeExpr *with_bits(Op *op, const TeExpr *a, TeOp how, uint64_t bits) {
    return expr_binary(op, a, how, te_literal(op->arena, DTYPE_U64, (Scalar){.integer = (int64_t)bits}));
}

static const TeExpr *xor_shifted(Op *op, const TeExpr *bits, int shift) {
    return expr_binary(op, bits, TE_BIT_XOR, with_bits(op, bits, TE_SHIFT_RIGHT, (uint64_t)shift));
}

/* As tuned_random_mix. */
static Node *mix(Op *op, const Node *counters) {
    const TeExpr *bits = op_load(op, counters);
    bits = with_bits(op, xor_shifted(op, bits, TUNED_RANDOM_FIRST_SHIFT), TE_MUL, TUNED_RANDOM_FIRST_FACTOR);
    bits =
        with_bits(op, xor_shifted(op, bits, TUNED_RANDOM_SECOND_SHIFT), TE_MUL, TUNED_RANDOM_SECOND_FACTOR);
    return op_map(op, &counters->shape, xor_shifted(op, bits, TUNED_RANDOM_LAST_SHIFT));
}

/* A u64 for each element. */
static Node *draw_bits(Op *op, const SymShape *shape) {
    float seed = op_float(op, "seed", (float)op_int(op, "seed", 0)); /* Dropout's is an integer */
    uint32_t seed_bits = 0;
    memcpy(&seed_bits, &seed, sizeof seed_bits);
    const TeExpr *key =
        with_bits(op, op_load(op, graph_draw_key(op->graph)), TE_BIT_XOR, tuned_random_mix(seed_bits));

    const TeExpr *position = te_index(op->arena, 0);
    for (int d = 0; d < shape->rank; d++)
        position =
            expr_binary(op, expr_with_size(op, position, TE_MUL, shape->dims[d]), TE_ADD, expr_axis(op, d));
    const TeExpr *step = with_bits(op, te_cast(op->arena, DTYPE_U64, position), TE_MUL, TUNED_RANDOM_STRIDE);
    return mix(op, op_map(op, shape, expr_binary(op, key, TE_ADD, step)));
}

static const TeExpr *with_real(Op *op, const TeExpr *a, TeOp how, double number) {
    return expr_binary(op, a, how, te_number(op->arena, a->type, number));
}

/* The highest `count` bits as a fraction from 0 to 1, in f64 if that is the type, and otherwise in f32. */
static const TeExpr *fraction(Op *op, const TeExpr *bits, int count, DType type) {
    bool is_wide = type == DTYPE_F64;
    const TeExpr *whole = with_bits(op, bits, TE_SHIFT_RIGHT, (uint64_t)(DRAWN_BITS - count));
    whole = te_cast(op->arena, is_wide ? DTYPE_I64 : DTYPE_I32, whole);
    return with_real(op, te_cast(op->arena, is_wide ? DTYPE_F64 : DTYPE_F32, whole), TE_MUL,
                     ldexp(1, -count));
}

/* It has no more bits than the type holds, so that it never rounds to 1. */
static const TeExpr *below_one(Op *op, const TeExpr *bits, DType type) {
    static const int SIGNIFICANT_BITS[] = {
        [DTYPE_F16] = 11, [DTYPE_BF16] = 8, [DTYPE_F32] = 24, [DTYPE_F64] = 53};
    return fraction(op, bits, SIGNIFICANT_BITS[type], type);
}

static tn_status read_type(Op *op, DType otherwise, DType *type) {
    return tensor_proto_type(op_int(op, "dtype", dtype_info(otherwise)->onnx_code), type, op->err);
}

/* The Like forms take their shape, and by default their type, from their input. */
static tn_status read_result(Op *op, TensorType *result) {
    const Node *like = op_input(op, 0);
    TRY(read_type(op, like ? like->type : DTYPE_F32, &result->type));
    if (!dtype_info(result->type)->is_float)
        return error_set(op->err, "its dtype must be a float type");
    if (like) {
        result->shape = like->shape;
        return TN_OK;
    }

    Sizes dims;
    if (!op_attribute(op, "shape", ATTRIBUTE_INTS))
        return error_set(op->err, "it has no shape");
    TRY(operands_read_sizes(op, "shape", 0, &dims));
    return op_shape_from(op, dims, &result->shape);
}

static tn_status build_uniform(Op *op) {
    TensorType result;
    TRY(read_result(op, &result));
    float low = op_float(op, "low", 0), high = op_float(op, "high", 1);
    const TeExpr *value = below_one(op, op_load(op, draw_bits(op, &result.shape)), result.type);
    value = with_real(op, with_real(op, value, TE_MUL, (double)high - low), TE_ADD, low);
    if (low < high) /* the sum may round up */
        value = with_real(op, value, TE_MIN,
                          result.type == DTYPE_F64 ? nextafter((double)high, (double)low)
                                                   : nextafterf(high, low));
    op_set_output(op, 0, op_map(op, &result.shape, value), result.type);
    return TN_OK;
}

/* By the method of Box and Muller. In f32, one element's bits serve both the radius and the angle. */
static tn_status build_normal(Op *op) {
    enum { NARROW_RADIUS_BITS = 31, WIDE_RADIUS_BITS = 52 };
    TensorType result;
    TRY(read_result(op, &result));
    bool is_wide = result.type == DTYPE_F64;
    const TeExpr *bits = op_load(op, draw_bits(op, &result.shape));
    const TeExpr *other = is_wide ? op_load(op, draw_bits(op, &result.shape))
                                  : with_bits(op, bits, TE_SHIFT_LEFT, NARROW_RADIUS_BITS);

    int count = is_wide ? WIDE_RADIUS_BITS : NARROW_RADIUS_BITS;
    const TeExpr *positive =
        with_real(op, fraction(op, bits, count, result.type), TE_ADD, ldexp(1, -count - 1));
    const TeExpr *radius =
        te_unary(op->arena, TE_SQRT, with_real(op, te_unary(op->arena, TE_LOG, positive), TE_MUL, -2));
    const TeExpr *angle = with_real(op, below_one(op, other, positive->type), TE_MUL, 2 * G_PI);

    const TeExpr *value = expr_binary(op, radius, TE_MUL, te_unary(op->arena, TE_COS, angle));
    value = with_real(op, with_real(op, value, TE_MUL, op_float(op, "scale", 1)), TE_ADD,
                      op_float(op, "mean", 0));
    op_set_output(op, 0, op_map(op, &result.shape, value), result.type);
    return TN_OK;
}

static tn_status build_bernoulli(Op *op) {
    const Node *chance = op->inputs[0];
    DType type;
    TRY(read_type(op, op->given_inputs[0]->type, &type));
    const TeExpr *drawn = below_one(op, op_load(op, draw_bits(op, &chance->shape)), chance->type);
    op_set_output(op, 0, op_map(op, &chance->shape, expr_binary(op, drawn, TE_LT, op_load(op, chance))),
                  type);
    return TN_OK;
}

/* The share of the elements that a Dropout drops, in f64. Only `training_mode` makes it more than 0. */
static tn_status read_dropped_share(Op *op, const TeExpr **share) {
    const TeExpr *ratio = te_number(op->arena, DTYPE_F64, op_float(op, "ratio", 0.5F)), *trains = NULL;
    *share = te_number(op->arena, DTYPE_F64, 0);
    if (!op_int(op, "is_test", op->file->opset >= 7) && ratio->value.real != 0) {
        error_format(op->err, "without is_test, it is for training");
        return error_hint(op->err, "export the model in evaluation mode");
    }

    if (op_input(op, 2))
        TRY(operand_read(op, 2, DTYPE_BOOL, &trains));
    if (!trains || (trains->op == TE_LITERAL && !trains->value.integer))
        return TN_OK;
    if (op_input(op, 1))
        TRY(operand_read(op, 1, DTYPE_F64, &ratio));
    *share = te_select(op->arena, trains, ratio, *share);
    return operand_require(
        op, expr_binary(op, with_real(op, *share, TE_GE, 0), TE_AND, with_real(op, *share, TE_LT, 1)),
        "its ratio must be at least 0, and below 1");
}

static tn_status build_dropout(Op *op) {
    Node *x = op->outputs[0] = op->inputs[0];
    const TeExpr *share = NULL, *keeps = te_number(op->arena, DTYPE_BOOL, 1);
    op_int(op, "seed", 0);
    TRY(read_dropped_share(op, &share));

    if (share->op != TE_LITERAL || share->value.real != 0) {
        if (!dtype_info(x->type)->is_float)
            return error_set(op->err, "only floats can be dropped");
        const TeExpr *value = op_load(op, compose_widen(op, x));
        share = te_cast(op->arena, value->type, share);
        const TeExpr *drawn = below_one(op, op_load(op, draw_bits(op, &x->shape)), value->type);
        keeps = op_load(op, op_map(op, &x->shape, expr_binary(op, drawn, TE_GE, share)));
        value = expr_binary(op, value, TE_DIV,
                            expr_binary(op, te_number(op->arena, value->type, 1), TE_SUB, share));
        op_set_output(
            op, 0,
            op_map(op, &x->shape, te_select(op->arena, keeps, value, te_number(op->arena, value->type, 0))),
            x->type);
    }
    if (compose_has_output(op, 1))
        op->outputs[1] =
            op_map(op, &x->shape, te_cast(op->arena, op->file->opset >= 10 ? DTYPE_BOOL : x->type, keeps));
    return TN_OK;
}

/* Multinomial is a binary search for a random target among the running totals of the classes' weights. */
typedef struct {
    Op *op;
    Node *totals;  /* [batch, class] */
    Node *targets; /* [batch, sample] */
    int rounds;
} ClassSearch;

/* A trip decides one bit of how many totals are at most the target. The last total does not count. */
static tn_status build_round(void *context, LoopTrip *trip, Error *err) {
    const ClassSearch *search = context;
    Op inside = op_inside(search->op, trip->graph, err), *op = &inside;
    const Node *totals = graph_capture(op->graph, search->totals),
               *targets = graph_capture(op->graph, search->targets);
    Size classes = totals->shape.dims[1];

    const TeExpr *bit = expr_with_size(op, te_index(op->arena, 1), TE_SHIFT_LEFT,
                                       size_sub(size_of(search->rounds - 1), trip->number));
    const TeExpr *known = op_load(op, trip->carried[0]), *tried = expr_binary(op, known, TE_ADD, bit);
    const TeExpr *total = expr_along(op, totals, 1, expr_clamp(op, expr_with(op, tried, TE_SUB, 1), classes));
    const TeExpr *holds = expr_binary(op, expr_with_size(op, tried, TE_LT, classes), TE_AND,
                                      expr_binary(op, total, TE_LE, op_load(op, targets)));
    trip->next[0] = op_map(op, &targets->shape, te_select(op->arena, holds, tried, known));
    return TN_OK;
}

/* The weights are integers. Their totals are then exact, and a class without weight is never drawn. */
static tn_status total_weights(Op *op, Node *logits, Node **totals) {
    enum { LARGEST_WEIGHT = 1 << 30 };
    Node *shifted = op_combine(op, logits, TE_SUB, op_reduce(op, logits, TE_MAX, 1U << 1));
    const TeExpr *weight =
        with_real(op, te_unary(op->arena, TE_EXP, op_load(op, shifted)), TE_MUL, LARGEST_WEIGHT);
    Node *weights = op_map(op, &logits->shape, te_cast(op->arena, DTYPE_I64, weight));
    Node *axis = compose_constant(op, DTYPE_I64, &(SymShape){0}, &(int64_t){1});
    const char *label = op->graph->label;
    TRY(plain_binary(op, "CumSum", weights, axis, totals));
    op->graph->label = label;
    return TN_OK;
}

static tn_status build_multinomial(Op *op) {
    Node *logits = op->inputs[0];
    Size classes = logits->shape.dims[1];
    DType type;
    TRY(read_type(op, DTYPE_I32, &type));
    if (type != DTYPE_I32 && type != DTYPE_I64)
        return error_set(op->err, "its dtype must be i32 or i64");
    if (logits->shape.rank != 2 || !op_assume_at_most(op, size_of(1), classes))
        return error_set(op->err, "its input must be a matrix with at least one class");
    SymShape shape = {2, {logits->shape.dims[0], size_of(op_int(op, "sample_size", 1))}};
    TRY(op_check_shape(op, &shape));

    ClassSearch search = {
        op, .rounds = (int)g_bit_storage((gulong)MIN(size_bounds(classes).high, SHAPE_MAX_ELEMENTS) - 1)};
    TRY(total_weights(op, logits, &search.totals));
    const TeExpr *drawn =
        te_cast(op->arena, DTYPE_I64, with_bits(op, op_load(op, draw_bits(op, &shape)), TE_SHIFT_RIGHT, 1));
    const TeExpr *sum = expr_along(op, search.totals, 1, te_size(op->arena, size_plus(classes, -1)));
    search.targets = op_map(op, &shape, expr_binary(op, drawn, TE_MOD, sum));

    Node *none = compose_zeros(op, DTYPE_I64, &shape), *found = NULL;
    LoopRequest request = {size_of(search.rounds), size_of(1), &none, .carried_count = 1};
    TRY(graph_loop(op->graph, &request, build_round, &search, &found, op->err));
    op_set_output(op, 0, found, type);
    return TN_OK;
}

const Operator RANDOM_OPERATORS[] = {
    {"Bernoulli", 1, 1, TE_TAKES_FLOAT, 1, .build = build_bernoulli},
    {"Dropout", 1, 3, TE_TAKES_ANY, 1, .build = build_dropout},
    {"Multinomial", 1, 1, TE_TAKES_FLOAT, 1, .build = build_multinomial},
    {"RandomNormal", 0, 0, TE_TAKES_ANY, 0, .build = build_normal},
    {"RandomNormalLike", 1, 1, TE_TAKES_ANY, 1, .build = build_normal},
    {"RandomUniform", 0, 0, TE_TAKES_ANY, 0, .build = build_uniform},
    {"RandomUniformLike", 1, 1, TE_TAKES_ANY, 1, .build = build_uniform},
    {0},
};
