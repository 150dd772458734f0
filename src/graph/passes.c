#include "graph/passes.h"

static void (*const PASSES[])(Graph *) = {
    graph_merge_common,                     /* first, so that folding sees who really shares a value */
    graph_fold_scales,                      /* while weights are still in the model's order */
    graph_apply_layout, graph_merge_common, /* transposes that cancelled leave equal stages behind */
    graph_unshare,                          /* after the last pass that would share them again */
    graph_fuse,
};

tn_status graph_to_model(Graph *graph, Model **model, Error *err) {
    for (size_t i = 0; i < G_N_ELEMENTS(PASSES); i++) {
        graph_sweep(graph);
        PASSES[i](graph);
    }
    return graph_extract_tasks(graph, model, err);
}
