#include "graph/body.h"

#include "graph/operation.h"
#include "graph/shape_values.h"
#include "graph/weight_matrix.h"

Graph *body_new(Graph *outer, const Size symbols[], int count) {
    Graph *body = graph_new_inside(outer);
    g_array_append_vals(body->sizes.symbols, outer->sizes.symbols->data, outer->sizes.symbols->len);
    g_array_append_vals(body->sizes.symbols, symbols, (guint)count);
    g_array_append_vals(body->inherited, body->sizes.symbols->data, body->sizes.symbols->len);
    body->sizes.serial = outer->sizes.serial;
    return body;
}

tn_status body_build(Graph *body, BodyWalk *walk, void *context, Error *err) {
    Graph *outer = body->outer;
    tn_status status = TN_OK;
    for (int count = 1; count <= MAX_SIZE_WALKS; count++) {
        graph_restart(body);
        size_facts_restart(&body->sizes, count < MAX_SIZE_WALKS);
        body->folded_bytes = outer->folded_bytes;
        body->folded_work = outer->folded_work;
        body->origin = outer->origin;
        body->label = outer->label;
        status = walk(context, body, err);
        if (!size_facts_have_changed(&body->sizes))
            break;
    }

    body->sizes.is_learning = false;
    outer->folded_bytes = body->folded_bytes;
    outer->folded_work = body->folded_work;
    return status;
}

/* The outer graph may have replaced a symbol since it made the node. */
static SymShape inner_shape(const Graph *body, const Node *node) {
    return size_facts_simplify_shape(&body->outer->sizes, &node->shape);
}

static const TeExpr *substitute(const SizeFacts *facts, Arena *arena, const TeExpr *expr) {
    return te_substitute_sizes(arena, expr, (int)facts->replaced->len, (const Size *)facts->replaced->data,
                               (const Size *)facts->replacements->data);
}

static const TeExpr *load_captured(const TeExpr *expr, void *context) {
    Graph *body = context;
    if (expr->op != TE_LOAD)
        return expr;
    const Node *own = graph_capture(body, graph_loaded(body->outer, expr));
    return te_load(body->arena, own->id, expr->type, expr->count, expr->args);
}

static bool widens_weights(const Graph *graph, const Node *node) {
    WeightMatrix matrix;
    return node->kind == NODE_STAGE &&
           (weight_matrix_find(graph, node, 0, &matrix) || weight_matrix_find(graph, node, 1, &matrix));
}

/* Constants and shape arithmetic stay known inside, and weights that were left narrow stay so. */
static Node *copy_inside(Graph *body, Node *node) {
    if (widens_weights(body->outer, node))
        return graph_append(body, &node->shape,
                            (Stage){.body = te_rewrite(body->arena, node->stage.body, load_captured, body)});
    if (node->kind == NODE_CONSTANT && sym_shape_is_fixed(&node->shape))
        return graph_constant(body, node->type, &node->shape, g_bytes_ref(node->data));
    if (node->kind != NODE_CONSTANT && shape_values_are_known(node)) {
        const TeExpr **elements = ARENA_NEW(body->arena, const TeExpr *, node_element_count(node));
        for (int64_t e = 0; e < node_element_count(node); e++)
            elements[e] = substitute(
                &body->sizes, body->arena,
                substitute(&body->outer->sizes, body->arena, shape_values_element(body->outer, node, e)));
        return shape_values_new(body, node->type, &node->shape, elements);
    }

    SymShape shape = inner_shape(body, node);
    Node *input = graph_input(body, node->origin, node->type, &shape);
    input->captured = node;
    return input;
}

Node *graph_capture(Graph *graph, Node *node) {
    if ((guint)node->id < graph->nodes->len && graph->nodes->pdata[node->id] == node)
        return node;
    node = graph_capture(graph->outer, node);

    Node *own = g_hash_table_lookup(graph->captures, node);
    if (!own) {
        own = copy_inside(graph, node);
        own->bits = node->bits;
        own->unrounded = node->unrounded ? graph_capture(graph, node->unrounded) : NULL;
        g_hash_table_insert(graph->captures, node, own);
    }
    return own;
}

int body_add_result(Graph *body, Node *node) {
    graph_output(body, node->origin, node);
    return body->operand_count++;
}

Size body_export_size(const Graph *body, Size size) {
    g_autoptr(GArray) symbols = g_array_new(false, false, sizeof(Size));
    size = size_facts_substitute(&body->sizes, size);
    size_collect_symbols(size, symbols);
    g_autoptr(GArray) originals = g_array_copy(symbols);

    for (guint s = 0; s < symbols->len; s++) {
        const char *name = size_as_symbol(g_array_index(symbols, Size, s))->name;
        guint i = 0;
        while (i < body->inherited->len &&
               size_as_symbol(g_array_index(body->inherited, Size, i))->name != name)
            i++;
        if (i == body->inherited->len)
            return size_invalid();
        g_array_index(originals, Size, s) = g_array_index(body->inherited, Size, i);
    }
    return size_substitute(size, (int)symbols->len, (const Size *)symbols->data,
                           (const Size *)originals->data);
}

bool *body_find_needed(const Graph *body) {
    bool *is_needed = g_new0(bool, body->nodes->len);
    for (guint o = 0; o < body->outputs->len; o++)
        is_needed[g_array_index(body->outputs, GraphOutput, o).node->id] = true;
    for (int id = (int)body->nodes->len - 1; id >= 0; id--) {
        const Node *node = body->nodes->pdata[id];
        for (int i = 0; is_needed[id] && i < node->input_count; i++)
            is_needed[node->inputs[i]->id] = true;
    }
    return is_needed;
}

void body_pass_captures(Graph *body) {
    g_autofree bool *is_needed = body_find_needed(body);
    for (guint i = 0; i < body->inputs->len; i++) {
        Node *input = body->inputs->pdata[i];
        input->captured = is_needed[input->id] ? input->captured : NULL;
        if (input->captured)
            input->operand = graph_add_operand(body->outer, input->captured);
    }
}
