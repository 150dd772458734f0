/* Normalisations. Each is spelled out in small stages for the passes to fold and fuse. A variance is taken
 * around the mean, in a second pass, so that a large mean costs no accuracy. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/formula.h"
#include "tensor/proto.h"

#include <inttypes.h>

static const uint32_t SPATIAL_AXES = ~0U << 2;

static Node *deviation(Op *op, Node *variance) {
    return formula_apply(op, TE_SQRT,
                         op_combine_number(op, variance, TE_ADD, op_float(op, "epsilon", 1e-5F)));
}

static Node *inverse_deviation(Op *op, Node *variance) {
    return formula_map(op, formula_reciprocal, deviation(op, variance));
}

static Node *mean_square(Op *op, Node *x, uint32_t axes) {
    return op_mean(op, formula_map(op, formula_square, x), axes);
}

static tn_status require_channels(const Op *op) {
    if (op->inputs[0]->shape.rank < 2)
        return error_set(op->err, "its input must have a batch and a channel dimension");
    return TN_OK;
}

/* Converts the first input to the type of its statistics, ONNX's `stash_type`, but never to one that is
 * narrower than f32 or than that input. */
static tn_status stash(Op *op, Node **x, DType *type) {
    TRY(tensor_proto_type(op_int(op, "stash_type", 1), type, op->err));
    if (!dtype_info(*type)->is_float)
        return error_set(op->err, "its stash_type must be a float type");
    *x = *type == DTYPE_F64 ? op_cast(op, op->inputs[0], DTYPE_F64) : op->inputs[0];
    return TN_OK;
}

enum { BATCH_SCALE = 1, BATCH_BIAS, BATCH_MEAN, BATCH_VARIANCE };

/* Whether a batch norm takes its statistics from the batch. Opsets 7 to 13 say so by asking for them. */
static bool uses_batch_statistics(Op *op) {
    bool gives_statistics = false;
    for (int i = 1; i < op->output_count; i++)
        gives_statistics |= *op->proto->output[i] != '\0';
    bool is_training = op_int(op, "training_mode", 0), is_test = op_int(op, "is_test", op->file->opset >= 7);
    return is_training || !is_test || (gives_statistics && op->file->opset >= 7 && op->file->opset < 14);
}

static tn_status batch_parameter(Op *op, int input, Node **result) {
    Node *x = op->inputs[0], *given = op->inputs[input];
    /* In opsets 7 and 8, spatial=0 gives each element of a sample parameters of its own. */
    bool is_per_element = !op_int(op, "spatial", 1) && op->file->opset >= 7;
    if (x->shape.rank > 1 && !is_per_element)
        return op_per_channel(op, input, x, result);
    SymShape sample = {.rank = MAX(x->shape.rank - 1, 1), .dims = {size_of(1)}};
    for (int d = 1; d < x->shape.rank; d++)
        sample.dims[d - 1] = x->shape.dims[d];
    if (!op_assume_shape(op, &given->shape, &sample))
        return error_set(op->err, "its input \"%s\" must have the shape %s", op->proto->input[input],
                         sym_shape_text(op->arena, &sample));
    *result = op_cast(op, given, x->type);
    return TN_OK;
}

/* Sets an output that has the type and the shape of one of the given statistics, if the node has it. */
static void output_statistic(Op *op, int output, int input, Node *value) {
    const Node *given = op->given_inputs[input];
    if (output < op->output_count)
        op_set_output(op, output, graph_reshape(op->graph, value, &given->shape), given->type);
}

static Node *running_average(Op *op, Node *running, Node *current) {
    double momentum = op_float(op, "momentum", 0.9F);
    return op_combine(op, op_combine_number(op, current, TE_MUL, 1 - momentum), TE_ADD,
                      op_combine_number(op, running, TE_MUL, momentum));
}

/* Replaces the running mean and variance by the batch's, and sets the outputs after the first. */
static tn_status take_batch_statistics(Op *op, Node **mean, Node **variance) {
    Node *x = op->inputs[0];
    bool is_spatial = op_int(op, "spatial", 1);
    if (!is_spatial && op->file->opset < 7)
        return error_set(op->err, "before opset 7, spatial=0 needs is_test=1");

    uint32_t axes = is_spatial ? SPATIAL_AXES | 1 : 1;
    Node *own_mean = op_mean(op, x, axes);
    Node *own_variance = mean_square(op, op_combine(op, x, TE_SUB, own_mean), axes);
    own_mean = graph_reshape(op->graph, own_mean, &(*mean)->shape);
    own_variance = graph_reshape(op->graph, own_variance, &(*variance)->shape);

    output_statistic(op, 1, BATCH_MEAN, running_average(op, *mean, own_mean));
    output_statistic(op, 2, BATCH_VARIANCE, running_average(op, *variance, own_variance));
    if (op->file->opset < 14) {
        output_statistic(op, 3, BATCH_MEAN, own_mean);
        /* ONNX calls it a variance, but this is what ONNX Runtime and PyTorch save. */
        output_statistic(op, 4, BATCH_VARIANCE, inverse_deviation(op, own_variance));
    }
    *mean = own_mean;
    *variance = own_variance;
    return TN_OK;
}

static tn_status build_batch_norm(Op *op) {
    Node *x = op->inputs[0], *scale = NULL, *bias = NULL, *mean = NULL, *variance = NULL;
    op_float(op, "momentum", 0); /* only matters with the batch's statistics */
    if (x->shape.rank == 0)
        return error_set(op->err, "its input must have a batch dimension");
    op->graph->label = "batch_norm";
    TRY(batch_parameter(op, BATCH_SCALE, &scale));
    TRY(batch_parameter(op, BATCH_BIAS, &bias));
    TRY(batch_parameter(op, BATCH_MEAN, &mean));
    TRY(batch_parameter(op, BATCH_VARIANCE, &variance));
    if (uses_batch_statistics(op))
        TRY(take_batch_statistics(op, &mean, &variance));

    Node *factor = op_combine(op, scale, TE_DIV, deviation(op, variance));
    Node *centred = op_combine(op, x, TE_SUB, mean); /* first, or a large mean would cancel the bias away */
    op->outputs[0] = op_combine(op, op_combine(op, centred, TE_MUL, factor), TE_ADD, bias);
    return TN_OK;
}

/* Multiplies by input 1 and adds input 2, if that is there. */
static tn_status scale_and_shift(Op *op, Node *normalized) {
    op->outputs[0] = normalized;
    for (int i = 1; i <= 2 && op_input(op, i); i++) {
        TRY(op_require_broadcast(op, op->inputs[i], &normalized->shape));
        Node *operand = op_cast(op, op->inputs[i], normalized->type);
        op->outputs[0] = op_combine(op, op->outputs[0], i == 1 ? TE_MUL : TE_ADD, operand);
    }
    return TN_OK;
}

static tn_status build_layer_norm(Op *op) {
    Node *x = NULL;
    DType stash_type = DTYPE_F32;
    int axis = 0;
    op->graph->label = "layer_norm";
    TRY(stash(op, &x, &stash_type));
    TRY(op_axis(op, op_int(op, "axis", -1), x->shape.rank, &axis));
    Node *mean = op_mean(op, x, ~0U << axis), *centred = op_combine(op, x, TE_SUB, mean);
    Node *inverse = inverse_deviation(op, mean_square(op, centred, ~0U << axis));
    for (int i = 1; i < MIN(op->output_count, 3); i++)
        op_set_output(op, i, i == 1 ? mean : inverse, stash_type);
    return scale_and_shift(op, op_cast(op, op_combine(op, centred, TE_MUL, inverse), op->inputs[0]->type));
}

/* The result has the type of the scale. */
static tn_status build_rms_norm(Op *op) {
    Node *x = NULL;
    DType stash_type = DTYPE_F32, type = op->given_inputs[1]->type;
    int axis = 0;
    op->graph->label = "rms_norm";
    TRY(stash(op, &x, &stash_type));
    TRY(op_axis(op, op_int(op, "axis", -1), x->shape.rank, &axis));
    if (!dtype_info(type)->is_float)
        return error_set(op->err, "its scale must have a float type");
    Node *normalized = op_combine(op, x, TE_DIV, deviation(op, mean_square(op, x, ~0U << axis)));
    TRY(scale_and_shift(op, op_cast(op, normalized, type == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32)));
    op_set_output(op, 0, op->outputs[0], type);
    return TN_OK;
}

/* Repeats the last dimension of `x`, which has length 1, and gives the result this shape. */
static Node *repeat_last(Op *op, Node *x, Size count, const SymShape *shape) {
    SymShape repeated = x->shape;
    repeated.dims[repeated.rank - 1] = count;
    return graph_reshape(op->graph, op_map(op, &repeated, op_load(op, x)), shape);
}

/* For each channel, its group's mean. Only the channels' means are regrouped, so `x` keeps its layout. */
static Node *group_mean(Op *op, Node *x, Size groups) {
    Node *means = op_mean(op, x, SPATIAL_AXES);
    if (size_equal(groups, x->shape.dims[1]))
        return means;
    SymShape grouped = {.rank = 3, .dims = {x->shape.dims[0], groups, size_div(x->shape.dims[1], groups)}};
    Node *of_groups = op_mean(op, graph_reshape(op->graph, means, &grouped), 1U << 2);
    return repeat_last(op, of_groups, grouped.dims[2], &means->shape);
}

static tn_status normalize_groups(Op *op, Node *x, Size groups) {
    Node *scale = NULL, *bias = NULL;
    TRY(op_per_channel(op, 1, x, &scale));
    TRY(op_per_channel(op, 2, x, &bias));
    Node *centred = op_combine(op, x, TE_SUB, group_mean(op, x, groups));
    Node *variance = group_mean(op, formula_map(op, formula_square, centred), groups);
    Node *factor = op_combine(op, inverse_deviation(op, variance), TE_MUL, scale);
    Node *result = op_combine(op, op_combine(op, centred, TE_MUL, factor), TE_ADD, bias);
    op->outputs[0] = op_cast(op, result, op->inputs[0]->type);
    return TN_OK;
}

static tn_status build_instance_norm(Op *op) {
    TRY(require_channels(op));
    op->graph->label = "instance_norm";
    return normalize_groups(op, op->inputs[0], op->inputs[0]->shape.dims[1]);
}

/* Before opset 21, the scale and the bias have one value for each group. */
static tn_status build_group_norm(Op *op) {
    Node *x = NULL;
    DType stash_type = DTYPE_F32;
    op->graph->label = "group_norm";
    TRY(require_channels(op));
    TRY(stash(op, &x, &stash_type));
    int64_t count = op_int(op, "num_groups", 0);
    Size groups = size_of(count), channels = x->shape.dims[1];
    if (count < 1 || !op_assume_at_most(op, groups, channels) || !op_assume_multiple(op, channels, count))
        return error_set(op->err, "its num_groups, %" PRId64 ", must divide its %s channels", count,
                         size_text(op->arena, channels));
    for (int i = 1; i <= 2 && op->file->opset < 21; i++) {
        if (!op_assume_shape(op, &op->inputs[i]->shape, &(SymShape){.rank = 1, .dims = {groups}}))
            return error_set(op->err, "before opset 21, its input \"%s\" must have one value for each group",
                             op->proto->input[i]);
        Node *column =
            graph_reshape(op->graph, op->inputs[i], &(SymShape){.rank = 2, .dims = {groups, size_of(1)}});
        op->inputs[i] =
            repeat_last(op, column, size_div(channels, groups), &(SymShape){.rank = 1, .dims = {channels}});
    }
    return normalize_groups(op, x, groups);
}

static tn_status build_mean_variance_norm(Op *op) {
    static const int64_t ALL_BUT_CHANNELS[] = {0, 2, 3};
    Node *x = op->inputs[0];
    bool is_given = op_attribute(op, "axes", ATTRIBUTE_INTS);
    Integers axes = is_given ? op_ints(op, "axes") : (Integers){ALL_BUT_CHANNELS, 3};
    uint32_t set = ~0U;
    if (axes.count)
        TRY(op_axis_set(op, axes, x->shape.rank, &set));
    op->graph->label = "mean_variance_norm";
    Node *centred = op_combine(op, x, TE_SUB, op_mean(op, x, set));
    Node *spread = formula_apply(op, TE_SQRT, mean_square(op, centred, set));
    op->outputs[0] = op_combine(op, centred, TE_DIV,
                                op_combine_number(op, spread, TE_ADD, op_float(op, "epsilon", 1e-9F)));
    return TN_OK;
}

static tn_status build_lp_norm(Op *op) {
    Node *x = op->inputs[0];
    int64_t order = op_int(op, "p", 2);
    int axis = 0;
    TRY(op_axis(op, op_int(op, "axis", -1), x->shape.rank, &axis));
    if (order != 1 && order != 2)
        return error_set(op->err, "its p must be 1 or 2, not %" PRId64, order);
    op->graph->label = "lp_norm";
    Node *terms = order == 1 ? formula_apply(op, TE_ABS, x) : formula_map(op, formula_square, x);
    Node *total = op_reduce(op, terms, TE_ADD, 1U << axis);
    const TeExpr *norm = op_load(op, order == 1 ? total : formula_apply(op, TE_SQRT, total));
    op->outputs[0] =
        op_map(op, &x->shape,
               te_select(op->arena, formula_number(op, norm, TE_EQ, 0), te_number(op->arena, x->type, 0),
                         te_binary(op->arena, TE_DIV, op_load(op, x), norm)));
    return TN_OK;
}

/* For each channel, the sum of the squares from `before` channels below it to `after` above it. */
static Node *neighbouring_squares(Op *op, const Node *x, Size before, Size after) {
    Arena *arena = op->arena;
    const TeExpr *indices[SHAPE_MAX_RANK];
    access_axes(op->graph, x->shape.rank, indices);
    indices[1] = op_shift(op, te_binary(arena, TE_ADD, indices[1], te_axis(arena, x->shape.rank)),
                          size_times(before, -1));
    const TeExpr *is_inside =
        te_binary(arena, TE_AND, te_binary(arena, TE_GE, indices[1], te_index(arena, 0)),
                  te_binary(arena, TE_LT, indices[1], te_size(arena, x->shape.dims[1])));
    Stage stage = {
        .body = te_select(arena, is_inside, formula_square(op, access_at(op->graph, x, indices)),
                          te_number(arena, x->type, 0)),
        .reducer = TE_ADD,
        .reduce_count = 1,
        .reduce_extents = {size_plus(size_add(before, after), 1)},
    };
    return graph_compute(op->graph, &x->shape, stage);
}

static tn_status build_local_response_norm(Op *op) {
    Node *x = op->inputs[0];
    TRY(require_channels(op));
    int64_t size = op_int(op, "size", 0);
    Size reach = size_max(size_plus(x->shape.dims[1], -1), size_of(0));
    if (size < 1)
        return error_set(op->err, "its size must be at least 1");
    Node *squares = neighbouring_squares(op, x, size_min(size_of((size - 1) / 2), reach),
                                         size_min(size_of(size / 2), reach));
    double alpha = op_float(op, "alpha", 1e-4F), beta = op_float(op, "beta", 0.75F);
    const TeExpr *base = formula_number(op, op_load(op, squares), TE_MUL, alpha / (double)size);
    base = formula_number(op, base, TE_ADD, op_float(op, "bias", 1));
    /* Nearly every model keeps the default, for which two roots are cheaper than a power. */
    const TeExpr *root = te_unary(op->arena, TE_SQRT, base);
    const TeExpr *divisor = beta == 0.75 ? formula_product(op, root, te_unary(op->arena, TE_SQRT, root))
                                         : formula_number(op, base, TE_POW, beta);
    op->outputs[0] = op_map(op, &x->shape, te_binary(op->arena, TE_DIV, op_load(op, x), divisor));
    return TN_OK;
}

const Operator NORMALIZATION_OPERATORS[] = {
    {"BatchNormalization", 5, 5, TE_TAKES_FLOAT, 1, .build = build_batch_norm},
    {"GroupNormalization", 3, 3, TE_TAKES_FLOAT, 3, .build = build_group_norm},
    {"InstanceNormalization", 3, 3, TE_TAKES_FLOAT, 3, .build = build_instance_norm},
    {"LRN", 1, 1, TE_TAKES_FLOAT, 1, .build = build_local_response_norm},
    {"LayerNormalization", 2, 3, TE_TAKES_FLOAT, 3, .build = build_layer_norm},
    {"LpNormalization", 1, 1, TE_TAKES_FLOAT, 1, .build = build_lp_norm},
    {"MeanVarianceNormalization", 1, 1, TE_TAKES_FLOAT, 1, .build = build_mean_variance_norm},
    {"RMSNormalization", 2, 2, TE_TAKES_FLOAT, 1, .build = build_rms_norm},
    {0},
};
