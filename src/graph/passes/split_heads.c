/* Some exporters keep the scores of attention as [batch * heads, queries, keys], and reshape them to
 * [batch, heads, queries, keys] only to add a mask. Fusion ends at a reshape, so the scores would be stored.
 * Where both lengths are open, every stage around the scores gets the second form. The reshapes then fall on
 * the queries, keys, values and result, which are small. */
#include "graph/passes/axis_split.h"
#include "graph/passes/passes.h"

static bool is_scores(const Node *node) {
    const SymShape *shape = &node->shape;
    return shape->rank >= 3 && !size_is_fixed(shape->dims[shape->rank - 2]) &&
           !size_is_fixed(shape->dims[shape->rank - 1]);
}

/* Whether the node reshapes scores from one form to the other. The layout removes a factor of 1 by itself. */
static bool find_split(const Node *node, AxisSplit *split) {
    if (node->kind != NODE_RESHAPE || !is_scores(node) || !is_scores(node->inputs[0]))
        return false;
    const SymShape *from = &node->inputs[0]->shape, *to = &node->shape;
    const SymShape *merged = from->rank < to->rank ? from : to, *apart = merged == from ? to : from;
    *split = (AxisSplit){0, apart->dims[0], apart->dims[1]};
    if (!size_is_fixed(split->inner) || size_is(split->inner, 1) || size_is(split->outer, 1) ||
        !axis_split_fits(*split, merged))
        return false;

    SymShape expected = axis_split_shape(*split, merged);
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

/* There may be several, since layers can differ in their numbers of heads. */
static AxisSplit *split_for(const GArray *splits, const Node *node) {
    for (guint s = 0; s < splits->len; s++)
        if (axis_split_fits(g_array_index(splits, AxisSplit, s), &node->shape))
            return &g_array_index(splits, AxisSplit, s);
    return NULL;
}

void graph_split_heads(Graph *graph) {
    g_autoptr(GArray) splits = g_array_new(false, false, sizeof(AxisSplit));
    for (guint i = 0; i < graph->order->len; i++) {
        AxisSplit split;
        if (find_split(graph->order->pdata[i], &split))
            g_array_append_val(splits, split);
    }

    for (guint i = 0; splits->len && i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        graph_refresh(graph, node);
        if (node->kind == NODE_RESHAPE && sym_shape_equal(&node->shape, &node->inputs[0]->shape))
            graph_replace(node, node->inputs[0]);

        bool is_candidate =
            node->kind == NODE_STAGE && node->stage.layout != LAYOUT_CHANNELS_LAST && !node->stage.is_padding;
        AxisSplit *split = is_candidate ? split_for(splits, node) : NULL;
        Node *apart = split && is_beside_scores(node) ? axis_split_stage(graph, node, *split) : NULL;
        if (apart)
            graph_replace(node, graph_reshape(graph, apart, &node->shape));
    }
}
