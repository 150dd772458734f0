/* The pipeline: every pass in order, with the reason for its place. passes.h says what each one does. */
#include "graph/passes/passes.h"

#include "graph/operation.h"

static void keep_as_imported(Graph *graph) {
    (void)graph;
}

/* Users give these names to `tuned tasks --graph`, and docs/inspecting.md lists them. Dead code is removed
 * after each pass. */
static const struct {
    const char *name;
    void (*run)(Graph *graph);
} PASSES[] = {
    /* Does nothing. It gives a name to the graph as it was imported. */
    {"import", keep_as_imported},
    /* Before equal nodes are merged, since it assumes that only its own softmax reads an exponential. */
    {"underflow", graph_avoid_softmax_underflow},
    /* Before any pass that turns a plain product into stages with reshapes between them. */
    {"last", graph_narrow},
    /* Early, so that the folding passes see how many readers a value really has. */
    {"common", graph_eliminate_common_subexpressions},

    /* Before "integers", which widens the weights that are still narrow and that no contraction has taken. */
    {"weights", graph_keep_weights_narrow},
    /* Moves each dequantisation up to the contraction that reads it, where the next pass looks for it. */
    {"bytes", graph_propagate_qdq},
    {"integers", graph_make_integer_contractions},
    /* After those two, since it rewrites the quantise and dequantise expressions that they recognise. */
    {"requantise", graph_requantise},

    /* Before the layout changes, while the weights still have the order of the model's file. */
    {"scales", graph_fold_scales},
    /* These four follow the scales, which leave each layer a sum and a bias. */
    {"pruned", graph_drop_dead_channels},
    {"joined", graph_join_layers},
    {"linear", graph_reorder_linear},
    {"phases", graph_split_enlarged_windows},
    /* Before the layout, which moves no data for the reshapes that it adds. */
    {"heads", graph_split_heads},
    /* After the heads are apart, and before the layout would copy a state for its reshapes. */
    {"caches", graph_read_caches},
    {"layout", graph_apply_layout},
    /* Again, because transposes that the layout has cancelled leave equal stages behind. */
    {"cleanup", graph_eliminate_common_subexpressions},
    /* After the layout, which removes most transposes and decides which dimension is innermost. */
    {"transposes", graph_fold_transposes},

    /* While convolutions with equal windows still read one padding stage, and so have the same input. */
    {"siblings", graph_combine_parallel_contractions},
    /* After combining, which turns the result of each branch into a slice. */
    {"slices", graph_inline_slices},
    /* After the layout and the slices, which remove the reshapes and copies between a mask's stages. */
    {"generators", graph_inline_generators},
    /* After all passes that change the values of weights, so that those are rounded only once. */
    {"precision", graph_apply_mixed_precision},
    /* After the passes that look for plain sums of products. */
    {"causal", graph_skip_masked_keys},
    /* In any place. */
    {"guards", graph_inline_guard_zeros},

    /* After the last pass that would merge the copies again. */
    {"unshare", graph_insert_copies},
    /* An alias points at a node, so no later pass may replace nodes. */
    {"assemble", graph_concat_in_place},
    /* Last, since it only divides the final nodes into tasks. */
    {"fusion", graph_fuse},
};

/* Does the same to each body inside the graph. */
static void visit_bodies(Graph *graph, void (*run)(Graph *graph, size_t count), size_t count) {
    for (guint i = 0; i < graph->operations->len; i++) {
        const Operation *operation = graph->operations->pdata[i];
        for (size_t b = 0; b < G_N_ELEMENTS(operation->bodies) && operation->bodies[b]; b++)
            run(operation->bodies[b], count);
    }
}

static void run_passes(Graph *graph, size_t count) {
    visit_bodies(graph, run_passes, count);
    for (size_t i = 0; i < count; i++) {
        PASSES[i].run(graph);
        if (PASSES[i].run != graph_fuse) /* which leaves the nodes in the order of their groups */
            graph_remove_dead_nodes(graph);
    }
}

tn_status graph_run_through(Graph *graph, const char *pass, Error *err) {
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(PASSES); i++) {
        if (g_str_equal(pass, PASSES[i].name)) {
            run_passes(graph, i + 1);
            return TN_OK;
        }
        g_string_append_printf(names, "%s%s", i ? ", " : "", PASSES[i].name);
    }
    error_format(err, "there is no pass \"%s\"", pass);
    error_format_hint(err, "one of %s", names->str);
    return TN_USAGE;
}

tn_status graph_to_model(Graph *graph, Model **model, Error *err) {
    run_passes(graph, G_N_ELEMENTS(PASSES));
    return graph_extract_tasks(graph, model, err);
}

static void group_plainly(Graph *graph, size_t unused) {
    visit_bodies(graph, group_plainly, unused);
    graph_remove_dead_nodes(graph);
    graph_avoid_softmax_underflow(graph);
    graph_skip_masked_keys(graph);
    graph_insert_copies(graph);
    graph_remove_dead_nodes(graph);
    for (guint i = 0; i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        if (node->kind == NODE_STAGE)
            node->group = graph->group_count++;
    }
    graph_find_epochs(graph);
}

tn_status graph_to_plain_model(Graph *graph, Model **model, Error *err) {
    group_plainly(graph, 0);
    return graph_extract_tasks(graph, model, err);
}
