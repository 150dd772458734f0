/* Moves the slice that takes the last row of an output towards the inputs. A backward sweep finds the nodes
 * of which every reader needs only the last position of one dimension. A forward sweep then makes each of
 * them anew, with length 1 there. In a decoder, that reaches from the logits up to the last layer's queries.
 */
#include "graph/access.h"
#include "graph/passes/passes.h"

/* What the readers need of a node, besides the last position of a dimension, which is its number. */
enum { NEEDS_NOTHING = -1, NEEDS_ALL = -2 };

typedef struct {
    Graph *graph;
    int *needs;  /* by id */
    Node **rows; /* by id: the node's last position alone, once it is made */
    int axis;    /* of the stage being rewritten */
    const Node *node;
} RowPass;

static void add_need(RowPass *pass, const Node *node, int need) {
    int *own = &pass->needs[node->id];
    *own = *own == NEEDS_NOTHING || *own == need ? need : NEEDS_ALL;
}

/* The one dimension of a load that an axis of its stage goes through, from end to end; or NEEDS_ALL. */
static int dimension_along(const Graph *graph, const Node *stage, int axis, const TeExpr *load) {
    int found = NEEDS_ALL;
    for (int d = 0; d < load->count; d++)
        if (load->args[d]->op == TE_AXIS && load->args[d]->index == axis &&
            size_equal(graph_loaded(graph, load)->shape.dims[d], stage->shape.dims[axis]))
            found = d;
    return found;
}

/* The dimension of a reshape's source that is its own dimension `axis`; or NEEDS_ALL. */
static int dimension_before(const Node *reshape, int axis) {
    const SymShape *from = &reshape->inputs[0]->shape;
    Size outer = size_of(1), taken = size_of(1);
    for (int d = 0; d < axis; d++)
        outer = size_mul(outer, reshape->shape.dims[d]);
    for (int d = 0; d < from->rank; taken = size_mul(taken, from->dims[d++]))
        if (size_equal(taken, outer) && size_equal(from->dims[d], reshape->shape.dims[axis]))
            return d;
    return NEEDS_ALL;
}

/* Passes recognise a sliding window and its padding by their whole form. */
static bool can_narrow(const Node *node, int axis) {
    if (node->kind == NODE_RESHAPE)
        return dimension_before(node, axis) >= 0;
    return node->kind == NODE_STAGE && !node->stage.is_padding && node->stage.layout != LAYOUT_CHANNELS_LAST;
}

static void note_needs(RowPass *pass, const Node *node) {
    int *need = &pass->needs[node->id];
    if (*need == NEEDS_NOTHING)
        return;
    if (*need >= 0 && !can_narrow(node, *need))
        *need = NEEDS_ALL;

    if (node->kind == NODE_RESHAPE)
        add_need(pass, node->inputs[0], *need < 0 ? NEEDS_ALL : dimension_before(node, *need));
    for (int i = 0; i < node->load_count; i++)
        add_need(pass, graph_loaded(pass->graph, node->loads[i]),
                 *need < 0 ? NEEDS_ALL : dimension_along(pass->graph, node, *need, node->loads[i]));
}

static SymShape one_row(const Node *node, int axis) {
    SymShape shape = node->shape;
    shape.dims[axis] = size_of(1);
    return shape;
}

static const TeExpr *at_last(Graph *graph, const Node *node, int axis, const TeExpr *expr) {
    const TeExpr *axes[TE_MAX_AXES];
    access_axes(graph, TE_MAX_AXES, axes);
    axes[axis] = te_size(graph->arena, size_plus(node->shape.dims[axis], -1));
    return te_substitute(graph->arena, expr, axes);
}

/* A node that others need whole is sliced, so that a product's loads stay plain. */
static Node *last_row(RowPass *pass, const Node *node, int axis) {
    Graph *graph = pass->graph;
    if (pass->rows[node->id])
        return pass->rows[node->id];
    SymShape shape = one_row(node, axis);
    const TeExpr *body = at_last(graph, node, axis, access_broadcast(graph, node, node->shape.rank));
    return graph_compute(graph, &shape, (Stage){.body = body});
}

static const TeExpr *load_last_row(const TeExpr *load, void *context) {
    RowPass *pass = context;
    int d = load->op == TE_LOAD ? dimension_along(pass->graph, pass->node, pass->axis, load) : NEEDS_ALL;
    if (d < 0 || (!pass->rows[load->index] && pass->node->stage.reduce_count == 0))
        return load;

    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int n = 0; n < load->count; n++)
        indices[n] = n == d ? te_index(pass->graph->arena, 0) : load->args[n];
    return access_at(pass->graph, last_row(pass, graph_loaded(pass->graph, load), d), indices);
}

static Node *narrow(RowPass *pass, const Node *node, int axis) {
    Graph *graph = pass->graph;
    SymShape shape = one_row(node, axis);
    graph_resume_operator(graph, node);
    if (node->kind == NODE_RESHAPE)
        return graph_reshape(graph, last_row(pass, node->inputs[0], dimension_before(node, axis)), &shape);

    pass->node = node;
    pass->axis = axis;
    Stage stage = node->stage;
    stage.body = at_last(graph, node, axis, te_rewrite(graph->arena, stage.body, load_last_row, pass));
    return graph_compute(graph, &shape, stage);
}

/* The node that an output is the last row of, or null. */
static Node *sliced_node(const GraphOutput *output) {
    return output->is_last_row && output->node->kind == NODE_STAGE && output->node->stage.body->op == TE_LOAD
               ? output->node->inputs[0]
               : NULL;
}

void graph_compute_last_rows(Graph *graph) {
    g_autofree int *needs = g_new(int, graph->nodes->len + 1);
    g_autofree Node **rows = g_new0(Node *, graph->nodes->len + 1);
    RowPass pass = {.graph = graph, .needs = needs, .rows = rows};
    for (guint id = 0; id < graph->nodes->len; id++)
        needs[id] = NEEDS_NOTHING;

    GraphOutput *outputs = (GraphOutput *)graph->outputs->data;
    for (guint o = 0; o < graph->outputs->len; o++) {
        const Node *sliced = sliced_node(&outputs[o]);
        add_need(&pass, sliced ? sliced : outputs[o].node, sliced ? sliced->shape.rank - 2 : NEEDS_ALL);
    }
    for (guint i = graph->order->len; i-- > 0;)
        note_needs(&pass, graph->order->pdata[i]);

    for (guint i = 0; i < graph->order->len; i++) {
        const Node *node = graph->order->pdata[i];
        if (needs[node->id] >= 0)
            rows[node->id] = narrow(&pass, node, needs[node->id]);
    }
    for (guint o = 0; o < graph->outputs->len; o++) {
        const Node *sliced = sliced_node(&outputs[o]);
        if (sliced && rows[sliced->id])
            outputs[o].node = rows[sliced->id];
    }
}
