/* A sum of products of dequantised values becomes a sum of products of their integers:
 *
 *     sum (a - za) * sa * (b - zb) * sb = (sum a * b - za * (sum b - n * zb) - zb * sum a) * sa * sb
 *
 * The data is unsigned and the weights are signed, as the instructions want them. Padding holds the zero
 * point. The sum of the weights is a constant, and that of the data is needed only where zb is not 0. */
#include "graph/access.h"
#include "graph/passes/passes.h"
#include "graph/quantised.h"
#include "graph/weight_matrix.h"

/* With more terms, a sum of floats could be beyond an i32. */
enum { MAX_TERMS = INT32_MAX / (255 * 255) };

typedef struct {
    const TeExpr *load;  /* in the contraction */
    const Node *padding; /* that it reads, or null */
    const Node *value;
    Quantised integers; /* in the axes of `value`, and then in those of the contraction */
} QuantisedOperand;

static bool find_factor(const Graph *graph, const Node *node, const TeExpr *load, QuantisedOperand *factor) {
    if (load->op != TE_LOAD)
        return false;
    *factor = (QuantisedOperand){.load = load, .value = graph_loaded(graph, load)};
    const TeExpr *padded = access_zero_padded(factor->value);
    if (padded) {
        factor->padding = factor->value;
        factor->value = graph_loaded(graph, padded);
    }
    if (!quantised_is_dequantiser(graph, factor->value, &factor->integers))
        return false;
    if (padded)
        return quantised_parameter_axes(&factor->integers) == 0;
    Quantised read = quantised_substitute(graph->arena, factor->integers, load->args);
    return quantised_parameter_axes(&read) >> node->shape.rank == 0;
}

static void read_integers(Graph *graph, QuantisedOperand *factor, DType type) {
    Arena *arena = graph->arena;
    Quantised integers = quantised_with_type(graph, &factor->value->shape, factor->integers, type);
    const Node *source = graph_loaded(graph, integers.operand);
    if (factor->padding) {
        Stage stage = factor->padding->stage;
        stage.body =
            te_select(arena, stage.body->args[0], access_at(graph, source, stage.body->args[1]->args),
                      integers.zero ? integers.zero : te_number(arena, type, 0));
        source = graph_compute(graph, &factor->padding->shape, stage);
    }
    factor->integers = quantised_substitute(arena, integers, factor->load->args);
    factor->integers.operand = te_cast(arena, DTYPE_I32, access_at(graph, source, factor->load->args));
    if (integers.zero)
        factor->integers.zero = te_cast(arena, DTYPE_I32, factor->integers.zero);
}

/* The contraction's sum over other terms, computed once for all the results that share it. */
static const TeExpr *sum_of(Graph *graph, const Node *node, const TeExpr *term, bool is_whole) {
    Stage stage = node->stage;
    stage.body = term;
    stage.layout = is_whole ? stage.layout : LAYOUT_OF_INPUT;
    SymShape shape = node->shape;
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = is_whole || (term->axes >> d & 1) ? shape.dims[d] : size_of(1);
    return access_broadcast(graph, graph_compute(graph, &shape, stage), shape.rank);
}

static const TeExpr *centred_sum(Graph *graph, const Node *node, const Quantised *a, const Quantised *b) {
    Arena *arena = graph->arena;
    const TeExpr *parts[2] = {NULL};
    if (a->zero) {
        const TeExpr *total = sum_of(graph, node, b->operand, false);
        const TeExpr *terms = te_cast(arena, DTYPE_I32, te_size(arena, node_terms(node)));
        if (b->zero)
            total = te_binary(arena, TE_SUB, total, te_binary(arena, TE_MUL, b->zero, terms));
        parts[0] = access_fold_constant(graph, &node->shape, te_binary(arena, TE_MUL, total, a->zero));
    }
    if (b->zero)
        parts[1] = te_binary(arena, TE_MUL, sum_of(graph, node, a->operand, false),
                             access_fold_constant(graph, &node->shape, b->zero));

    const TeExpr *sum = sum_of(graph, node, te_binary(arena, TE_MUL, a->operand, b->operand), true);
    const TeExpr *excess =
        parts[0] && parts[1] ? te_binary(arena, TE_ADD, parts[0], parts[1]) : parts[!parts[0]];
    if (!excess || access_is_constant(graph, excess))
        return excess ? te_binary(arena, TE_SUB, sum, excess) : sum;
    /* The integer sum goes last, since a stage is fused with the latest group that it reads. */
    return te_binary(arena, TE_ADD, te_unary(arena, TE_NEG, excess), sum);
}

static bool has_constant_integers(const Graph *graph, const QuantisedOperand *factor) {
    return access_is_constant(graph, factor->integers.operand);
}

static void sum_integers(Graph *graph, Node *node) {
    const TeExpr *body = node->stage.body;
    QuantisedOperand factors[2];
    if (node->stage.reducer != TE_ADD || body->op != TE_MUL ||
        !find_factor(graph, node, body->args[0], factors) ||
        !find_factor(graph, node, body->args[1], factors + 1) ||
        (node->type == DTYPE_F32 && node_max_terms(node) > MAX_TERMS))
        return;

    bool swaps = has_constant_integers(graph, &factors[0]);
    QuantisedOperand *data = &factors[swaps], *weights = &factors[!swaps];
    graph_resume_operator(graph, node);
    if (has_constant_integers(graph, &factors[1]) && g_strcmp0(node->label, "matmul") == 0)
        graph->label = "dense";
    read_integers(graph, data, DTYPE_U8);
    read_integers(graph, weights, DTYPE_I8);

    body = centred_sum(graph, node, &data->integers, &weights->integers);
    if (node->type == DTYPE_F32) {
        const TeExpr *scale = te_binary(graph->arena, TE_MUL, data->integers.scale, weights->integers.scale);
        body = te_binary(graph->arena, TE_MUL, te_cast(graph->arena, DTYPE_F32, body),
                         access_fold_constant(graph, &node->shape, scale));
    }

    Node *result = graph_compute(graph, &node->shape, (Stage){.body = body});
    result->tensor = node->tensor;
    graph_replace(node, result);
}

/* A stage that the importer left unfolded, and that no contraction took, is a constant after all. */
static void fold_if_constant(Graph *graph, Node *node) {
    Quantised integers;
    bool is_left = node->kind == NODE_STAGE && node->input_count > 0;
    bool is_affected =
        quantised_is_dequantiser(graph, node, &integers) || weight_matrix_before_widening(graph, node);
    for (int i = 0; i < node->input_count; i++) {
        is_affected |= node->inputs[i]->replacement != NULL;
        is_left &= (node->inputs[i]->replacement ? node->inputs[i]->replacement : node->inputs[i])->kind ==
                   NODE_CONSTANT;
    }
    graph_refresh(graph, node);
    graph_resume_operator(graph, node);
    Node *folded = NULL;
    if (node->kind == NODE_RESHAPE && node->inputs[0]->kind == NODE_CONSTANT)
        folded = graph_reshape(graph, node->inputs[0], &node->shape);
    else if (is_left && is_affected)
        folded = graph_compute(graph, &node->shape, node->stage);
    if (folded && folded->kind == NODE_CONSTANT)
        graph_replace(node, folded);
}

void graph_make_integer_contractions(Graph *graph) {
    for (guint i = 0; i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        graph_refresh(graph, node);
        if (node->kind == NODE_STAGE && node->stage.reduce_count > 0)
            sum_integers(graph, node);
    }
    graph_remove_dead_nodes(graph);
    for (guint i = 0; i < graph->order->len; i++)
        fold_if_constant(graph, graph->order->pdata[i]);
}
