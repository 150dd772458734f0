/* Batch norm, bias and scale folding. A batch norm arrives as a product and a sum with constants, so a few
 * rules about those cover it, along with any scale or bias that a model spells out.
 *
 * A node is changed only when the fold is its one reader. No scale crosses a ReLU: that would depend on its
 * sign, and a retrained model would have other tasks. */
#include "graph/access.h"
#include "graph/passes.h"

/* A stage `value op constant`. */
typedef struct {
    Node *value;
    const TeExpr *load;     /* of `value`, at the stage's own indices */
    const TeExpr *constant; /* a literal or a plain load */
} Operation;

static bool is_constant(const Graph *graph, const TeExpr *expr) {
    return expr->op == TE_LITERAL ||
           (access_is_plain(graph, expr) && graph_loaded(graph, expr)->kind == NODE_CONSTANT);
}

static bool match(const Graph *graph, const Node *node, TeOp op, Operation *operation) {
    const TeExpr *body = node->stage.body;
    if (node->kind != NODE_STAGE || node->stage.reduce_count || body->op != op ||
        !dtype_info(node->type)->is_float)
        return false;
    for (int side = 0; side < (op == TE_ADD || op == TE_MUL ? 2 : 1); side++) {
        const TeExpr *load = body->args[side], *constant = body->args[!side];
        if (access_is_identity(graph, load, &node->shape) && is_constant(graph, constant)) {
            *operation = (Operation){graph_loaded(graph, load), load, constant};
            return true;
        }
    }
    return false;
}

/* `a op b` as one constant, or null if that would be larger than either, or not finite. */
static const TeExpr *combine(Graph *graph, const Node *node, TeOp op, const TeExpr *a, const TeExpr *b) {
    if ((a->axes & ~b->axes) && (b->axes & ~a->axes))
        return NULL;
    const TeExpr *result = access_tabulate(graph, &node->shape, te_binary(graph->arena, op, a, b));
    return access_is_finite(graph, result) ? result : NULL;
}

static void set_operation(Graph *graph, Node *node, const TeExpr *load, TeOp op, const TeExpr *constant) {
    graph_set_body(graph, node, te_binary(graph->arena, op, load, constant));
}

/* Multiplies the weights by `factor`, in the contraction's axes, if they vary along all that it does. */
static bool scale_weights(Graph *graph, Node *node, const TeExpr *factor) {
    Contraction contraction;
    if (!access_contraction(graph, node, &contraction) || (factor->axes & ~contraction.weights->axes) ||
        contraction.weights->type != node->type || contraction.data->type != node->type)
        return false;
    const TeExpr *load = contraction.weights, *dim_of_axis[TE_MAX_AXES] = {0};
    const Node *weights = graph_loaded(graph, load);
    for (int d = 0; d < load->count; d++)
        if (load->args[d]->op == TE_AXIS)
            dim_of_axis[load->args[d]->index] = te_axis(graph->arena, d);
    const TeExpr *product = te_binary(graph->arena, TE_MUL, access_broadcast(graph, weights, load->count),
                                      te_substitute(graph->arena, factor, dim_of_axis));
    const Node *scaled = graph_compute(graph, &weights->shape, (Stage){.body = product});
    if (scaled->kind != NODE_CONSTANT)
        return false;
    set_operation(graph, node, contraction.data, TE_MUL, access_at(graph, scaled, load->args));
    return true;
}

static bool is_contraction(const Graph *graph, const Node *node) {
    Contraction contraction;
    return access_contraction(graph, node, &contraction);
}

/* x - c is x + -c, and x / c is close to x * (1 / c). */
static void invert_constant(Graph *graph, Node *node, bool must_be_exact) {
    Operation operation;
    const TeExpr *inverse = NULL;
    if (match(graph, node, TE_SUB, &operation)) {
        inverse = access_tabulate(graph, &node->shape, te_unary(graph->arena, TE_NEG, operation.constant));
        set_operation(graph, node, operation.load, TE_ADD, inverse);
    } else if (!must_be_exact && match(graph, node, TE_DIV, &operation)) {
        inverse = combine(graph, node, TE_DIV, te_number(graph->arena, node->type, 1), operation.constant);
        if (inverse)
            set_operation(graph, node, operation.load, TE_MUL, inverse);
    }
}

/* `by` has been changed to compute what `node` did. */
static void take_place(Node *node, Node *by) {
    by->tensor = node->tensor;
    graph_replace(node, by);
}

/* The 1 in a GELU is no weight, and as a literal it allows a cheaper erf. */
static bool completes_erf(const Graph *graph, const Operation *term) {
    const Node *constant = term->constant->op == TE_LOAD ? graph_loaded(graph, term->constant) : NULL;
    return term->value->kind == NODE_STAGE && term->value->stage.body->op == TE_ERF && constant &&
           shape_elements(&constant->shape) == 1 && node_element(constant, 0).real == 1;
}

/* (x * w + a) + b is x * w + (a + b). */
static void fold_term(Graph *graph, Node *node, const Operation *term) {
    Operation bias;
    if (is_contraction(graph, term->value))
        node->label = "bias";
    if (completes_erf(graph, term))
        set_operation(graph, node, term->load, TE_ADD, te_number(graph->arena, node->type, 1));
    if (term->value->reader_count != 1 || !match(graph, term->value, TE_ADD, &bias) ||
        !is_contraction(graph, bias.value))
        return;
    const TeExpr *sum = combine(graph, node, TE_ADD, bias.constant, term->constant);
    if (!sum)
        return;
    set_operation(graph, term->value, bias.load, TE_ADD, sum);
    take_place(node, term->value);
}

/* Whether what computes `scale->value` could take the factor in. */
static bool absorb_factor(Graph *graph, const Operation *scale, bool must_be_exact) {
    Node *value = scale->value;
    Operation inner;
    if (value->reader_count != 1 || !access_is_finite(graph, scale->constant))
        return false;
    if (match(graph, value, TE_MUL, &inner) && !must_be_exact) {
        const TeExpr *product = combine(graph, value, TE_MUL, inner.constant, scale->constant);
        if (product)
            set_operation(graph, value, inner.load, TE_MUL, product);
        return product != NULL;
    }
    if (match(graph, value, TE_ADD, &inner) && inner.value->reader_count == 1 &&
        is_contraction(graph, inner.value)) {
        const TeExpr *bias = combine(graph, value, TE_MUL, inner.constant, scale->constant);
        if (!bias || !scale_weights(graph, inner.value, scale->constant))
            return false;
        inner.value->tensor.name = NULL;
        set_operation(graph, value, inner.load, TE_ADD, bias);
        return true;
    }
    return scale_weights(graph, value, scale->constant);
}

/* Moves a factor of a contraction's data, padded or not, into its weights. */
static void fold_data_factor(Graph *graph, Node *node, const TeExpr *data) {
    Node *read = graph_loaded(graph, data);
    const TeExpr *padded = access_zero_padded(read);
    Node *scaled = padded ? graph_loaded(graph, padded) : read;
    Operation scale;
    if (read->reader_count != 1 || scaled->reader_count != 1 || !match(graph, scaled, TE_MUL, &scale) ||
        !access_is_finite(graph, scale.constant))
        return;
    const TeExpr *factor =
        padded ? te_substitute(graph->arena, scale.constant, padded->args) : scale.constant;
    if (!is_constant(graph, factor) ||
        !scale_weights(graph, node, te_substitute(graph->arena, factor, data->args)))
        return;
    graph_replace(scaled, scale.value);
    graph_refresh(graph, padded ? read : node);
}

/* Whether a float's last bit can change the value by much: through a rounding, a comparison or a cast. */
static bool has_step(const TeExpr *expr) {
    bool is_step = expr->op == TE_FLOOR || expr->op == TE_CEIL || expr->op == TE_ROUND || expr->op == TE_FMOD;
    for (int i = 0; i < expr->count && expr->has_load && !is_step; i++)
        is_step = (!dtype_info(expr->type)->is_float && dtype_info(expr->args[i]->type)->is_float) ||
                  has_step(expr->args[i]);
    return is_step;
}

/* Marks the nodes whose last bit may decide a step, as in floor(x / 3). That of a sum is never promised. */
static bool *find_exact_nodes(const Graph *graph) {
    bool *is_exact = g_new0(bool, graph->nodes->len);
    for (guint i = graph->order->len; i-- > 0;) {
        const Node *node = graph->order->pdata[i];
        bool is_step = node->kind == NODE_STAGE && !node->stage.is_quantiser &&
                       !node->stage.is_softmax_term && has_step(node->stage.body);
        bool is_sum = node->stage.reduce_count > 0 && node->stage.reducer == TE_ADD;
        for (int k = 0; k < node->input_count; k++)
            is_exact[node->inputs[k]->id] |= is_step || (is_exact[node->id] && !is_sum);
    }
    return is_exact;
}

void graph_fold_scales(Graph *graph) {
    g_autofree bool *is_exact = find_exact_nodes(graph);
    for (guint i = 0; i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        graph_refresh(graph, node);
        if (node->kind != NODE_STAGE || !dtype_info(node->type)->is_float)
            continue;
        graph->origin = node->origin;
        invert_constant(graph, node, is_exact[node->id]);
        Operation operation;
        Contraction contraction;
        if (match(graph, node, TE_ADD, &operation))
            fold_term(graph, node, &operation);
        else if (match(graph, node, TE_MUL, &operation) &&
                 absorb_factor(graph, &operation, is_exact[node->id]))
            take_place(node, operation.value);
        else if (access_contraction(graph, node, &contraction))
            fold_data_factor(graph, node, contraction.data);
    }
}
