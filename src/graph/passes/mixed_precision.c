/* --precision bf16: a contraction reads its operands as bf16, and sums in f32.
 *
 * A computed operand is rounded where it is made, so the narrow tensor is what passes between kernels. A
 * contraction that uses each element of its data for one result only, as a depthwise convolution does, stays
 * as it is: rounding would cost it more than it saves. */
#include "graph/access.h"
#include "graph/passes/passes.h"

#include <float.h>

typedef struct {
    Graph *graph;
    GHashTable *narrowed; /* by the node that it stands for */
} Narrowing;

/* The bf16 dot-product instructions flush subnormal numbers to zero. This does the same, so that all targets
 * agree. */
static const TeExpr *rounded(Arena *arena, const TeExpr *value) {
    const TeExpr *is_tiny =
        te_binary(arena, TE_LT, te_unary(arena, TE_ABS, value), te_number(arena, DTYPE_F32, FLT_MIN));
    const TeExpr *zero = te_binary(arena, TE_MUL, value, te_number(arena, DTYPE_F32, 0));
    return te_cast(arena, DTYPE_BF16, te_select(arena, is_tiny, zero, value));
}

static Node *narrow_node(Narrowing *narrowing, Node *node) {
    Graph *graph = narrowing->graph;
    Node *result = g_hash_table_lookup(narrowing->narrowed, node);
    if (result)
        return result;

    const TeExpr *padded = access_zero_padded(node);
    if (node->kind == NODE_RESHAPE) {
        result = graph_reshape(graph, narrow_node(narrowing, node->inputs[0]), &node->shape);
    } else if (padded) {
        Stage stage = node->stage;
        const Node *source = narrow_node(narrowing, graph_loaded(graph, padded));
        stage.body = te_select(graph->arena, stage.body->args[0], access_at(graph, source, padded->args),
                               te_number(graph->arena, DTYPE_BF16, 0));
        graph_resume_operator(graph, node);
        result = graph_append(graph, &node->shape, stage);
    } else {
        const TeExpr *value = access_broadcast(graph, node, node->shape.rank);
        graph->origin = node->origin;
        graph->label = NULL;
        result = graph_compute(graph, &node->shape, (Stage){.body = rounded(graph->arena, value)});
        result->tensor = node->tensor;
    }

    g_hash_table_insert(narrowing->narrowed, node, result);
    return result;
}

static bool benefits_from_bf16(const Graph *graph, const Node *node) {
    const TeExpr *body = node->stage.body;
    if (node->kind != NODE_STAGE || node->type != DTYPE_F32 || node->stage.reduce_count == 0 ||
        node->stage.reducer != TE_ADD || body->op != TE_MUL)
        return false;
    for (int side = 0; side < 2; side++) {
        const TeExpr *load = body->args[side];
        if (load->op != TE_LOAD)
            return false;
        bool is_reused = ((1U << node->shape.rank) - 1) & ~load->axes;
        if (!is_reused && graph_loaded(graph, load)->kind != NODE_CONSTANT)
            return false;
    }
    return true;
}

/* A residual connection around a contraction reads the contraction's bf16 input too, so that no f32 copy of
 * that tensor has to be stored. */
static void narrow_residual(const Narrowing *narrowing, Node *node) {
    Graph *graph = narrowing->graph;
    const TeExpr *body = node->stage.body;
    if (node->kind != NODE_STAGE || node->stage.reduce_count > 0 || body->op != TE_ADD ||
        !access_is_identity(graph, body->args[0], &node->shape) ||
        !access_is_identity(graph, body->args[1], &node->shape))
        return;
    const TeExpr *terms[] = {body->args[0], body->args[1]};
    for (int side = 0; side < 2; side++) {
        Node *source = graph_loaded(graph, terms[side]);
        const Node *narrow = g_hash_table_lookup(narrowing->narrowed, source);
        if (narrow && source->kind != NODE_INPUT && source->kind != NODE_CONSTANT)
            terms[side] = te_cast(graph->arena, DTYPE_F32, access_at(graph, narrow, terms[side]->args));
    }
    graph_set_body(graph, node, te_binary(graph->arena, TE_ADD, terms[0], terms[1]));
}

void graph_apply_mixed_precision(Graph *graph) {
    g_autoptr(GHashTable) narrowed = g_hash_table_new(NULL, NULL);
    Narrowing narrowing = {graph, narrowed};
    for (guint i = 0; graph->is_bf16 && i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        narrow_residual(&narrowing, node);
        if (!benefits_from_bf16(graph, node))
            continue;
        const TeExpr *factors[2];
        for (int side = 0; side < 2; side++) {
            const TeExpr *load = node->stage.body->args[side];
            const Node *source = narrow_node(&narrowing, graph_loaded(graph, load));
            factors[side] = te_cast(graph->arena, DTYPE_F32, access_at(graph, source, load->args));
        }
        graph_set_body(graph, node, te_binary(graph->arena, TE_MUL, factors[0], factors[1]));
    }
}
