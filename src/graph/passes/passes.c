#include "graph/passes/passes.h"

static void keep_as_imported(Graph *graph) {
    (void)graph;
}

static const struct {
    const char *name;
    void (*run)(Graph *graph);
} PASSES[] = {
    {"import", keep_as_imported},
    {"underflow", graph_avoid_underflow}, /* while only its own softmax reads a term */
    {"common", graph_merge_common},       /* early, so that folding sees who really shares a value */
    {"bytes", graph_keep_bytes},
    {"integers", graph_sum_integers}, /* once it reads dequantised values directly */
    {"requantise", graph_requantise}, /* which hides the forms that those two look for */
    {"scales", graph_fold_scales},    /* while weights are still in the model's order */
    {"layout", graph_apply_layout},
    {"cleanup", graph_merge_common}, /* transposes that cancelled leave equal stages behind */
    {"transposes", graph_absorb_transposes},
    {"siblings", graph_join_siblings}, /* while equal windows share their padding */
    {"slices", graph_inline_slices},
    {"precision", graph_narrow_contractions}, /* after the passes that change weights */
    {"unshare", graph_unshare},               /* after the last pass that would share them again */
    {"assemble", graph_assemble},             /* once no node will be replaced */
    {"fusion", graph_fuse},
};

static void run_passes(Graph *graph, size_t count) {
    for (size_t i = 0; i < count; i++) {
        PASSES[i].run(graph);
        if (PASSES[i].run != graph_fuse) /* which leaves the nodes in the order of their groups */
            graph_sweep(graph);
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

tn_status graph_to_plain_model(Graph *graph, Model **model, Error *err) {
    graph_sweep(graph);
    graph_avoid_underflow(graph);
    graph_unshare(graph);
    graph_sweep(graph);
    for (guint i = 0; i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        if (node->kind == NODE_STAGE)
            node->group = graph->group_count++;
    }
    return graph_extract_tasks(graph, model, err);
}
