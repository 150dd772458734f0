#include "provider/provider.h"

#include "provider/compiled_part.h"
#include "provider/dense_layers.h"
#include "provider/partition.h"

typedef struct {
    OrtEp functions; /* first */
    Arena *arena;
    ProviderOptions options;
    const OrtLogger *logger;
    bool has_whole_graph;
    int part_count; /* compiled so far */
} Provider;

static tn_status claim_part(const Part *part, OrtEpGraphSupportInfo *support, Error *err) {
    const OrtNode **nodes = ARENA_NEW(part->graph->arena, const OrtNode *, part->node_count);
    for (int n = 0; n < part->node_count; n++)
        nodes[n] = part->graph->nodes[part->nodes[n]].handle;
    OrtNodeFusionOptions options = {ORT_API_VERSION, .drop_constant_initializers = true};
    return host_check(ort->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(support, nodes,
                                                                         (size_t)part->node_count, &options),
                      err);
}

/* The graphs inside a node are offered first. They are left whole, to be claimed with their node. */
static tn_status claim_parts(Provider *provider, const OrtGraph *handle, OrtEpGraphSupportInfo *support,
                             Error *err) {
    const OrtNode *parent = NULL;
    TRY_HOST(ort->Graph_GetParentNode(handle, &parent));
    if (parent)
        return TN_OK;

    g_auto(HostGraph) graph = {0};
    g_auto(Programs) programs = {0};
    TRY(host_graph_read(handle, &graph, err));
    TRY(programs_find(graph.arena, &programs, err));
    Parts parts = partition_graph(&graph, &programs, provider->logger);

    int claimed = 0;
    for (int p = 0; p < parts.count; p++) {
        TRY(claim_part(&parts.items[p], support, err));
        claimed += parts.items[p].node_count;
    }
    provider->has_whole_graph = parts.count == 1 && claimed == graph.node_count;
    host_log(provider->logger, ORT_LOGGING_LEVEL_INFO, "taking %d of %d nodes; parts: %d", claimed,
             graph.node_count, parts.count);
    return TN_OK;
}

static tn_status compile_part(Provider *provider, const OrtGraph *handle, const OrtNode *fused,
                              OrtNodeComputeInfo **compiled, Error *err) {
    g_auto(HostGraph) graph = {0};
    g_auto(Programs) programs = {0};
    TRY(host_graph_read(handle, &graph, err));
    TRY(programs_find(graph.arena, &programs, err));

    int *nodes = ARENA_NEW(graph.arena, int, graph.node_count);
    for (int n = 0; n < graph.node_count; n++)
        nodes[n] = n;
    Part part = {.graph = &graph, .nodes = nodes, .node_count = graph.node_count};
    TRY(host_graph_read_values(&graph, fused, &part.inputs, &part.outputs, err));
    dense_layers_restore(&part);
    return compiled_part_new(&(CompiledPartRequest){&part, provider->part_count++, !provider->has_whole_graph,
                                                    &provider->options, &programs, provider->logger},
                             compiled, err);
}

/* The host's view. */

static const char *get_name(const OrtEp *self) {
    (void)self;
    return PROVIDER_NAME;
}

static OrtStatus *get_capability(OrtEp *self, const OrtGraph *graph, OrtEpGraphSupportInfo *support) {
    Error err = {0};
    return host_status(claim_parts((Provider *)self, graph, support, &err), &err);
}

static void release_parts(OrtEp *self, OrtNodeComputeInfo **compiled, size_t count) {
    (void)self;
    for (size_t p = 0; p < count; p++)
        g_clear_pointer(&compiled[p], compiled_part_free);
}

static OrtStatus *compile(OrtEp *self, const OrtGraph **graphs, const OrtNode **fused_nodes, size_t count,
                          OrtNodeComputeInfo **compiled, OrtNode **context_nodes) {
    (void)context_nodes;
    Error err = {0};
    tn_status status = TN_OK;
    size_t begun = 0;
    for (; status == TN_OK && begun < count; begun++) {
        compiled[begun] = NULL;
        status = compile_part((Provider *)self, graphs[begun], fused_nodes[begun], &compiled[begun], &err);
    }
    if (status != TN_OK)
        release_parts(self, compiled, begun);
    return host_status(status, &err);
}

tn_status provider_new(const OrtSessionOptions *session, const OrtLogger *logger, OrtEp **result,
                       Error *err) {
    g_autoptr(Arena) arena = arena_new();
    Provider *provider = ARENA_NEW(arena, Provider, 1);
    TRY(provider_options_read(arena, session, &provider->options, err));
    provider->functions = (OrtEp){.ort_version_supported = ORT_API_VERSION,
                                  .GetName = get_name,
                                  .GetCapability = get_capability,
                                  .Compile = compile,
                                  .ReleaseNodeComputeInfos = release_parts};
    provider->logger = logger;
    provider->arena = g_steal_pointer(&arena);
    *result = &provider->functions;
    return TN_OK;
}

void provider_free(OrtEp *provider) {
    arena_free(((Provider *)provider)->arena);
}
