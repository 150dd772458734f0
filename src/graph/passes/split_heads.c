/* Some exporters keep the scores of attention as [batch * heads, queries, keys], and reshape them to
 * [batch, heads, queries, keys] only to add a mask. Fusion ends at a reshape, so the scores would be stored.
 * Where both lengths are open, every stage around the scores gets the second form. The reshapes then fall on
 * the queries, keys, values and result, which are small. */
#include "graph/access.h"
#include "graph/passes/passes.h"

typedef struct {
    Graph *graph;
    Size batch, heads;
    const TeExpr *index; /* of the merged dimension, from axes 0 and 1 */
} HeadSplit;

static bool is_scores(const Node *node) {
    const SymShape *shape = &node->shape;
    return shape->rank >= 3 && !size_is_fixed(shape->dims[shape->rank - 2]) &&
           !size_is_fixed(shape->dims[shape->rank - 1]);
}

static bool can_split(const HeadSplit *split, const SymShape *shape) {
    return shape->rank > 0 && shape->rank < SHAPE_MAX_RANK &&
           size_equal(shape->dims[0], size_mul(split->batch, split->heads));
}

static SymShape split_shape(const HeadSplit *split, const SymShape *shape) {
    SymShape result = {shape->rank + 1, {split->batch, split->heads}};
    for (int d = 1; d < shape->rank; d++)
        result.dims[d + 1] = shape->dims[d];
    return result;
}

/* Whether the node reshapes scores from one form to the other. The layout removes a factor of 1 by itself. */
static bool find_split(Graph *graph, const Node *node, HeadSplit *split) {
    if (node->kind != NODE_RESHAPE || !is_scores(node) || !is_scores(node->inputs[0]))
        return false;
    const SymShape *from = &node->inputs[0]->shape, *to = &node->shape;
    const SymShape *merged = from->rank < to->rank ? from : to, *apart = merged == from ? to : from;
    *split = (HeadSplit){.graph = graph, .batch = apart->dims[0], .heads = apart->dims[1]};
    if (!size_is_fixed(split->heads) || size_is(split->heads, 1) || size_is(split->batch, 1) ||
        !can_split(split, merged))
        return false;

    Arena *arena = graph->arena;
    const TeExpr *first = te_binary(arena, TE_MUL, te_axis(arena, 0), te_size(arena, split->heads));
    split->index = te_binary(arena, TE_ADD, first, te_axis(arena, 1));
    SymShape expected = split_shape(split, merged);
    return sym_shape_equal(&expected, apart);
}

/* Whether the stage makes scores, reads them, or makes one value for each of their rows. */
static bool is_beside_scores(const Node *node) {
    bool is_beside = is_scores(node) ||
                     (node->reader && is_scores(node->reader) && size_is(te_row_length(&node->shape), 1));
    for (int i = 0; i < node->input_count; i++)
        is_beside |= is_scores(node->inputs[i]);
    return is_beside;
}

static const TeExpr *load_apart(const TeExpr *load, void *context) {
    const HeadSplit *split = context;
    Graph *graph = split->graph;
    Node *source = load->op == TE_LOAD ? graph_loaded(graph, load) : NULL;
    if (!source || !can_split(split, &source->shape) || !te_equal(load->args[0], split->index))
        return load;

    const TeExpr *indices[SHAPE_MAX_RANK];
    access_axes(graph, 2, indices);
    for (int d = 1; d < load->count; d++)
        indices[d + 1] = load->args[d];
    SymShape shape = split_shape(split, &source->shape);
    return access_at(graph, graph_reshape(graph, source, &shape), indices);
}

static void split_stage(HeadSplit *split, Node *node) {
    Graph *graph = split->graph;
    const TeExpr *axes[TE_MAX_AXES] = {split->index};
    for (int axis = 1; axis < node->shape.rank + node->stage.reduce_count; axis++)
        axes[axis] = te_axis(graph->arena, axis + 1);

    graph_resume_operator(graph, node);
    Stage stage = node->stage;
    stage.body = te_rewrite(graph->arena, te_substitute(graph->arena, stage.body, axes), load_apart, split);
    SymShape shape = split_shape(split, &node->shape);
    Node *apart = graph_append(graph, &shape, stage);
    if (node_is_verified(apart))
        graph_replace(node, graph_reshape(graph, apart, &node->shape));
}

/* There may be several, since layers can differ in their numbers of heads. */
static HeadSplit *split_for(const GArray *splits, const Node *node) {
    for (guint s = 0; s < splits->len; s++)
        if (can_split(&g_array_index(splits, HeadSplit, s), &node->shape))
            return &g_array_index(splits, HeadSplit, s);
    return NULL;
}

void graph_split_heads(Graph *graph) {
    g_autoptr(GArray) splits = g_array_new(false, false, sizeof(HeadSplit));
    for (guint i = 0; i < graph->order->len; i++) {
        HeadSplit split;
        if (find_split(graph, graph->order->pdata[i], &split))
            g_array_append_val(splits, split);
    }

    for (guint i = 0; splits->len && i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        graph_refresh(graph, node);
        if (node->kind == NODE_RESHAPE && sym_shape_equal(&node->shape, &node->inputs[0]->shape))
            graph_replace(node, node->inputs[0]);

        bool is_candidate =
            node->kind == NODE_STAGE && node->stage.layout != LAYOUT_CHANNELS_LAST && !node->stage.is_padding;
        HeadSplit *split = is_candidate ? split_for(splits, node) : NULL;
        if (split && is_beside_scores(node))
            split_stage(split, node);
    }
}
