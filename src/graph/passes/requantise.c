/* Simplifies the float arithmetic between one quantised tensor and the next.
 *
 * Dequantisation is inlined into a stage that reads each value once, so that only integers pass between
 * kernels. A quantiser's division by its scale becomes a multiplication, which is folded into the scales and
 * the bias before it. That may change a last bit, and with it the rounded integer. So it is done only
 * downstream of a sum of quantised values or of trained weights, where the accuracy contract promises no last
 * bit anyway. */
#include "graph/access.h"
#include "graph/passes/passes.h"
#include "graph/quantised.h"

#include <math.h>

enum { MAX_STAGES = 8 /* the stages through which one factor is folded */ };

typedef struct {
    Graph *graph;
    const Node *reader;
} DequantiseInliner;

static const TeExpr *load_integers(const TeExpr *load, void *context) {
    const DequantiseInliner *inliner = context;
    Graph *graph = inliner->graph;
    Quantised integers;
    if (load->op != TE_LOAD || !quantised_is_dequantiser(graph, graph_loaded(graph, load), &integers) ||
        !integers.scale || inliner->reader->stage.is_padding ||
        (inliner->reader->stage.reduce_count > 0 && !access_reads_once(load, inliner->reader)))
        return load;
    const Node *source = graph_loaded(graph, integers.operand);
    integers = quantised_substitute(graph->arena, integers, load->args);
    integers.operand = access_at(graph, source, load->args);
    return quantised_to_value(graph->arena, &integers);
}

typedef struct {
    Graph *graph;
    const SymShape *shape;
    const TeExpr *factor; /* a positive constant */
    bool is_in_product;   /* where a constant must not overflow: a mask's 0 times infinity is NaN */
} Scaling;

static const TeExpr *absorb(const Scaling *scaling, const TeExpr *expr, int stages);

static const TeExpr *absorb_in_stage(const Scaling *scaling, const TeExpr *load, int stages) {
    Graph *graph = scaling->graph;
    const Node *node = graph_loaded(graph, load);
    if (stages == MAX_STAGES || node->kind != NODE_STAGE || node->stage.reduce_count > 0 ||
        node->reader_count != 1 || !access_is_identity(graph, load, scaling->shape))
        return NULL;
    const TeExpr *body = absorb(scaling, node->stage.body, stages + 1);
    if (!body)
        return NULL;
    graph_resume_operator(graph, node);
    return access_at(graph, graph_append(graph, scaling->shape, (Stage){.body = body}), load->args);
}

/* `expr` times the factor with no further operation at run time, or null. */
static const TeExpr *absorb(const Scaling *scaling, const TeExpr *expr, int stages) {
    Graph *graph = scaling->graph;
    Arena *arena = graph->arena;
    if (access_is_constant(graph, expr)) {
        expr = access_fold_constant(graph, scaling->shape, te_binary(arena, TE_MUL, expr, scaling->factor));
        return !scaling->is_in_product || access_is_finite(graph, expr) ? expr : NULL;
    }
    if (expr->op == TE_LOAD)
        return absorb_in_stage(scaling, expr, stages);

    Scaling in_product = {graph, scaling->shape, scaling->factor, .is_in_product = true};
    for (int side = 1; expr->op == TE_MUL && side >= 0; side--) {
        const TeExpr *scaled = absorb(&in_product, expr->args[side], stages);
        if (scaled)
            return te_binary(arena, TE_MUL, expr->args[!side], scaled);
    }

    if (expr->op != TE_ADD && expr->op != TE_SUB && expr->op != TE_MIN && expr->op != TE_MAX)
        return NULL;
    const TeExpr *args[2];
    for (int i = 0; i < 2; i++) {
        bool is_zero = expr->args[i]->op == TE_LITERAL && expr->args[i]->value.real == 0;
        if (!(args[i] = is_zero ? expr->args[i] : absorb(scaling, expr->args[i], stages)))
            return NULL;
    }
    return te_binary(arena, expr->op, args[0], args[1]);
}

static void multiply_instead(Graph *graph, Node *node, const Quantised *values) {
    Arena *arena = graph->arena;
    bool is_known = access_is_constant(graph, values->scale);
    if (is_known && !quantised_keeps_order(graph, values))
        return;
    const TeExpr *inverse = te_binary(arena, TE_DIV, te_number(arena, DTYPE_F32, 1), values->scale);
    Scaling scaling = {graph, &node->shape, .factor = access_fold_constant(graph, &node->shape, inverse)};
    const TeExpr *steps = is_known ? absorb(&scaling, values->operand, 0) : NULL;
    steps =
        te_unary(arena, TE_ROUND, steps ? steps : te_binary(arena, TE_MUL, values->operand, scaling.factor));
    if (values->zero)
        steps = te_binary(arena, TE_ADD, steps, te_cast(arena, DTYPE_F32, values->zero));
    graph_set_body(graph, node, te_cast(arena, node->type, steps));
}

/* For each node id, whether the node is downstream of such a sum. */
static bool *find_inexact_nodes(const Graph *graph) {
    g_autofree bool *is_dequantised = g_new0(bool, graph->nodes->len);
    bool *is_inexact = g_new0(bool, graph->nodes->len);
    for (guint i = 0; i < graph->order->len; i++) {
        const Node *node = graph->order->pdata[i];
        Quantised integers;
        is_dequantised[node->id] = quantised_is_dequantiser(graph, node, &integers);
        for (int k = 0; k < node->input_count; k++) {
            is_dequantised[node->id] |= is_dequantised[node->inputs[k]->id];
            is_inexact[node->id] |= is_inexact[node->inputs[k]->id];
        }
        if (!is_inexact[node->id] && node->stage.reduce_count > 0 && node->stage.reducer == TE_ADD)
            is_inexact[node->id] = is_dequantised[node->id] ||
                                   (node->type == DTYPE_I32 && node->stage.body->op == TE_MUL) ||
                                   !isnan(access_largest_trained_weight(graph, node));
    }
    return is_inexact;
}

void graph_requantise(Graph *graph) {
    g_autofree bool *is_inexact = find_inexact_nodes(graph);
    for (guint i = 0; i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        Quantised values;
        if (node->kind != NODE_STAGE)
            continue;
        if (is_inexact[node->id] && quantised_is_quantiser(graph, node, &values))
            multiply_instead(graph, node, &values);
        const TeExpr *body =
            te_rewrite(graph->arena, node->stage.body, load_integers, &(DequantiseInliner){graph, node});
        if (body != node->stage.body)
            graph_set_body(graph, node, body);
    }
}
