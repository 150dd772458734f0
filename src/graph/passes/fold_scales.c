/* Batch norm, bias and scale folding. The importer writes a batch norm as a difference, a product and a sum
 * with constants. So a few rules about those three cover it, along with any scale or bias that a model spells
 * out.
 *
 * Folding changes where results are rounded. It is therefore done only next to a sum of products with trained
 * weights, whose last bits depend on the schedule anyway (docs/accuracy.md). Constants are combined by the
 * operation that the model gives, so an input window of zeros gives exactly the model's result.
 *
 * A node is changed only if the folded stage is its one reader. No scale is moved across a ReLU: that would
 * depend on the scale's sign, so retraining a model could change its task keys. */
#include "graph/access.h"
#include "graph/passes/passes.h"
#include "te/weights.h"

#include <float.h>
#include <math.h>

/* Larger constants are not folded. A model uses them as masks, or to force a rounding or an overflow. */
static const double MAX_FOLDED_FACTOR = 0x1p16, MAX_FOLDED_TERM = 0x1p10;
/* The largest scaled weight must stay within this factor of 1, so that products neither overflow nor lose
 * bits by underflow. */
static const double WEIGHT_RANGE = 0x1p40;

/* Smaller factors are checked for making a weight underflow. A larger one can do that only to a weight that
 * was negligible already. */
static const double MIN_UNCHECKED_FACTOR = 0x1p-24;
/* A divisor with so few significant bits was chosen by hand and not trained. It may therefore become a
 * literal, and so a part of the task's key. */
static const double MAX_LITERAL_STEPS = 0x1p10;

/* A stage `value op constant`. */
typedef struct {
    TeOp op;
    Node *value;
    const TeExpr *load;     /* of `value`, at the stage's own indices */
    const TeExpr *constant; /* a literal or a plain load */
} ConstantStep;

static bool is_constant(const Graph *graph, const TeExpr *expr) {
    return expr->op == TE_LITERAL ||
           (access_is_plain(graph, expr) && graph_loaded(graph, expr)->kind == NODE_CONSTANT);
}

static bool match(const Graph *graph, const Node *node, TeOp op, ConstantStep *operation) {
    const TeExpr *body = node->stage.body;
    if (node->kind != NODE_STAGE || node->stage.reduce_count || body->op != op ||
        !dtype_info(node->type)->is_float)
        return false;
    for (int side = 0; side < (op == TE_ADD || op == TE_MUL ? 2 : 1); side++) {
        const TeExpr *load = body->args[side], *constant = body->args[!side];
        if (access_is_identity(graph, load, &node->shape) && is_constant(graph, constant)) {
            *operation = (ConstantStep){op, graph_loaded(graph, load), load, constant};
            return true;
        }
    }
    return false;
}

static bool match_scale(const Graph *graph, const Node *node, ConstantStep *scale) {
    return match(graph, node, TE_MUL, scale) || match(graph, node, TE_DIV, scale);
}

typedef struct {
    double min, max, min_above_zero; /* NaN counts as 0 and as infinite */
} Extremes;

static Extremes extremes_of(const Graph *graph, const TeExpr *constant) {
    const Node *node = constant->op == TE_LOAD ? graph_loaded(graph, constant) : NULL;
    Extremes found = {INFINITY, 0, INFINITY};
    for (int64_t i = 0, count = node ? node_element_count(node) : 1; i < count; i++) {
        double size = fabs(node ? node_element(node, i).real : constant->value.real);
        found.min = isnan(size) ? 0 : fmin(found.min, size);
        found.max = isnan(size) ? INFINITY : fmax(found.max, size);
        found.min_above_zero = size > 0 ? fmin(found.min_above_zero, size) : found.min_above_zero;
    }
    return found;
}

/* The most that the operation adds to a magnitude, or multiplies it by. */
static double gain_of(const Graph *graph, const ConstantStep *operation) {
    Extremes sizes = extremes_of(graph, operation->constant);
    return operation->op == TE_DIV ? 1 / sizes.min : sizes.max;
}

/* `a op b` as one constant, or null if that would be larger than either, or not finite. */
static const TeExpr *combine(Graph *graph, const Node *node, TeOp op, const TeExpr *a, const TeExpr *b) {
    if ((a->axes & ~b->axes) && (b->axes & ~a->axes))
        return NULL;
    const TeExpr *result = access_fold_constant(graph, &node->shape, te_binary(graph->arena, op, a, b));
    return access_is_finite(graph, result) ? result : NULL;
}

static void set_operation(Graph *graph, Node *node, const TeExpr *load, TeOp op, const TeExpr *constant) {
    graph_set_body(graph, node, te_binary(graph->arena, op, load, constant));
}

static bool may_scale(const Graph *graph, const Node *contraction, const ConstantStep *scale) {
    double gain = gain_of(graph, scale);
    if (gain > MAX_FOLDED_FACTOR)
        return false;
    double size = gain * access_largest_trained_weight(graph, contraction);
    return size <= WEIGHT_RANGE && size >= 1 / WEIGHT_RANGE;
}

/* Whether some weight is normal, and subnormal or zero once it is scaled by a factor that is not zero. */
static bool underflows(const Graph *graph, const ConstantStep *scale, const Node *weights,
                       const Node *scaled) {
    Extremes sizes = extremes_of(graph, scale->constant);
    if ((scale->op == TE_DIV ? 1 / sizes.max : sizes.min_above_zero) >= MIN_UNCHECKED_FACTOR)
        return false;
    double min = weights->type == DTYPE_F32 ? FLT_MIN : DBL_MIN;
    for (int64_t i = node_element_count(weights) - 1; i >= 0; i--)
        if (fabs(node_element(weights, i).real) >= min && fabs(node_element(scaled, i).real) < min)
            return true;
    return false;
}

/* Scales the weights by `factor`, which is the scale's constant in the contraction's axes, if they vary along
 * all that it does. */
static bool scale_weights(Graph *graph, Node *node, const ConstantStep *scale, const TeExpr *factor) {
    Contraction contraction;
    if (!access_contraction(graph, node, &contraction) || (factor->axes & ~contraction.weights->axes) ||
        contraction.weights->type != node->type || contraction.data->type != node->type ||
        !may_scale(graph, node, scale))
        return false;

    const TeExpr *load = contraction.weights, *dim_of_axis[TE_MAX_AXES] = {0};
    const Node *weights = graph_loaded(graph, load);
    for (int d = 0; d < load->count; d++)
        if (load->args[d]->op == TE_AXIS)
            dim_of_axis[load->args[d]->index] = te_axis(graph->arena, d);
    const TeExpr *product = te_binary(graph->arena, scale->op, access_broadcast(graph, weights, load->count),
                                      te_substitute(graph->arena, factor, dim_of_axis));
    const Node *scaled = graph_compute(graph, &weights->shape, (Stage){.body = product});
    if (scaled->kind != NODE_CONSTANT || underflows(graph, scale, weights, scaled))
        return false;
    set_operation(graph, node, contraction.data, TE_MUL, access_at(graph, scaled, load->args));
    return true;
}

static bool is_contraction(const Graph *graph, const Node *node) {
    Contraction contraction;
    return access_contraction(graph, node, &contraction);
}

/* Whether the reader is a function that hides an error in its argument's last bit. Such functions are
 * approximated anyway, and their result's relative change is smaller than the argument's. */
static bool hides_last_bit(const Graph *graph, const Node *reader) {
    const TeExpr *body = reader->stage.body;
    return reader->kind == NODE_STAGE && (body->op == TE_ERF || body->op == TE_TANH) &&
           access_is_plain(graph, body->args[0]);
}

/* x / c is x * (1 / c) if c is a power of two. As a literal, other divisors of few bits get quick code. */
static void simplify_division(Graph *graph, Node *node, const ConstantStep *division) {
    double divisor = access_scalar(graph, division->constant);
    bool is_moderate = fabs(divisor) <= WEIGHT_RANGE && fabs(divisor) >= 1 / WEIGHT_RANGE;
    bool may_multiply =
        is_moderate && (value_grid(divisor) == fabs(divisor) ||
                        (node->reader_count == 1 && node->reader && hides_last_bit(graph, node->reader)));
    const TeExpr *inverse = may_multiply ? combine(graph, node, TE_DIV,
                                                   te_number(graph->arena, node->type, 1), division->constant)
                                         : NULL;
    if (inverse)
        set_operation(graph, node, division->load, TE_MUL, inverse);
    else if (is_moderate && fabs(divisor) < MAX_LITERAL_STEPS * value_grid(divisor))
        set_operation(graph, node, division->load, TE_DIV, te_number(graph->arena, node->type, divisor));
}

/* Simplifications that change no result, except for a last bit that erf or tanh then hides. */
static void simplify(Graph *graph, Node *node) {
    ConstantStep operation;
    if (match(graph, node, TE_SUB, &operation))
        set_operation(
            graph, node, operation.load, TE_ADD,
            access_fold_constant(graph, &node->shape, te_unary(graph->arena, TE_NEG, operation.constant)));
    else if (match(graph, node, TE_DIV, &operation))
        simplify_division(graph, node, &operation);
}

/* `by` has been changed to compute what `node` did. */
static void take_place(Node *node, Node *by) {
    by->tensor = node->tensor;
    graph_replace(node, by);
}

/* Whether `node` is a contraction plus a moderate constant, and each has one reader. */
static bool match_bias(const Graph *graph, const Node *node, ConstantStep *bias) {
    return node->reader_count == 1 && match(graph, node, TE_ADD, bias) && bias->value->reader_count == 1 &&
           is_contraction(graph, bias->value) && gain_of(graph, bias) <= MAX_FOLDED_TERM;
}

/* (x * w + a) + b is x * w + (a + b). */
static void fold_term(Graph *graph, Node *node, const ConstantStep *term) {
    if (is_contraction(graph, term->value))
        node->label = "bias";
    /* The 1 in a GELU is no weight, and as a literal it allows a cheaper erf. */
    if (term->value->kind == NODE_STAGE && term->value->stage.body->op == TE_ERF &&
        access_scalar(graph, term->constant) == 1)
        set_operation(graph, node, term->load, TE_ADD, te_number(graph->arena, node->type, 1));

    ConstantStep bias;
    if (!match_bias(graph, term->value, &bias) || gain_of(graph, term) > MAX_FOLDED_TERM ||
        isnan(access_largest_trained_weight(graph, bias.value)))
        return;
    const TeExpr *sum = combine(graph, node, TE_ADD, bias.constant, term->constant);
    if (!sum)
        return;
    bias.value->tensor.name = NULL; /* the two stages no longer round as any of the model's do */
    set_operation(graph, term->value, bias.load, TE_ADD, sum);
    take_place(node, term->value);
}

/* Whether what computes `scale->value` has taken the scale in. */
static bool absorb_scale(Graph *graph, const ConstantStep *scale) {
    Node *value = scale->value;
    ConstantStep bias;
    if (value->reader_count != 1)
        return false;
    if (!match_bias(graph, value, &bias))
        return scale_weights(graph, value, scale, scale->constant);

    const TeExpr *scaled = combine(graph, value, scale->op, bias.constant, scale->constant);
    if (!scaled || !scale_weights(graph, bias.value, scale, scale->constant))
        return false;
    bias.value->tensor.name = NULL;
    set_operation(graph, value, bias.load, TE_ADD, scaled);
    return true;
}

/* Moves a scale of a contraction's data, padded or not, into its weights. False if there is none to move. */
static bool fold_data_scale(Graph *graph, Node *node) {
    Contraction contraction;
    if (!access_contraction(graph, node, &contraction))
        return false;
    Node *read = graph_loaded(graph, contraction.data);
    const TeExpr *padded = access_zero_padded(read);
    Node *scaled = padded ? graph_loaded(graph, padded) : read;
    ConstantStep scale;
    if (read->reader_count != 1 || scaled->reader_count != 1 || !match_scale(graph, scaled, &scale))
        return false;

    const TeExpr *factor =
        padded ? te_substitute(graph->arena, scale.constant, padded->args) : scale.constant;
    if (!is_constant(graph, factor) ||
        !scale_weights(graph, node, &scale, te_substitute(graph->arena, factor, contraction.data->args)))
        return false;
    graph_replace(scaled, scale.value);
    graph_refresh(graph, padded ? read : node);
    return true;
}

void graph_fold_scales(Graph *graph) {
    for (guint i = 0; i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        graph_refresh(graph, node);
        if (node->kind != NODE_STAGE || !dtype_info(node->type)->is_float)
            continue;

        graph->origin = node->origin;
        simplify(graph, node);
        ConstantStep operation;
        if (match(graph, node, TE_ADD, &operation))
            fold_term(graph, node, &operation);
        else if (match_scale(graph, node, &operation) && absorb_scale(graph, &operation))
            take_place(node, operation.value);
        while (fold_data_scale(graph, node)) {
        }
    }
}
