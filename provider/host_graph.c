#include "provider/host_graph.h"

#include "provider/host_messages.h"

/* The one HostValue of this name. */
static tn_status find_value(HostGraph *graph, const OrtValueInfo *info, HostValue **result, Error *err) {
    const char *name;
    TRY_HOST(ort->GetValueInfoName(info, &name));
    if ((*result = g_hash_table_lookup(graph->values, name)))
        return TN_OK;

    HostValue *value = *result = ARENA_NEW(graph->arena, HostValue, 1);
    value->producer = -1;
    g_hash_table_insert(graph->values, (void *)name, value);
    TRY_HOST(ort->ValueInfo_IsGraphOutput(info, &value->is_graph_output));
    TRY(host_value_message(graph->arena, info, &value->proto, err));

    /* A constant of strings stays without its values, and so is an input that cannot be passed. */
    bool is_constant;
    TRY_HOST(ort->ValueInfo_IsConstantInitializer(info, &is_constant));
    if (is_constant && host_initializer_message(graph->arena, info, &value->constant, err) != TN_OK)
        value->constant = NULL;
    return TN_OK;
}

/* Appends to `values`, which has room. Omitted ones are left out. */
static tn_status add_values(HostGraph *graph, HostValueInfos infos, HostValues *values, Error *err) {
    for (size_t i = 0; i < infos.count; i++)
        if (infos.items[i])
            TRY(find_value(graph, infos.items[i], &values->items[values->count++], err));
    return TN_OK;
}

tn_status host_graph_read_values(HostGraph *graph, const OrtNode *node, HostValues *reads, HostValues *writes,
                                 Error *err) {
    Arena *arena = graph->arena;
    HostValueInfos inputs, implicit, outputs;
    TRY(host_list_values(arena, node, ort->Node_GetNumInputs, ort->Node_GetInputs, &inputs, err));
    TRY(host_list_values(arena, node, ort->Node_GetNumImplicitInputs, ort->Node_GetImplicitInputs, &implicit,
                         err));
    TRY(host_list_values(arena, node, ort->Node_GetNumOutputs, ort->Node_GetOutputs, &outputs, err));

    *reads = (HostValues){0, ARENA_NEW(arena, HostValue *, inputs.count + implicit.count)};
    *writes = (HostValues){0, ARENA_NEW(arena, HostValue *, outputs.count)};
    TRY(add_values(graph, inputs, reads, err));
    TRY(add_values(graph, implicit, reads, err));
    return add_values(graph, outputs, writes, err);
}

static tn_status read_opsets(const OrtGraph *handle, HostGraph *graph, Error *err) {
    TRY_HOST(ort->Graph_GetNumOperatorSets(handle, &graph->opset_count));
    const char **domains = ARENA_NEW(graph->arena, const char *, graph->opset_count);
    int64_t *versions = ARENA_NEW(graph->arena, int64_t, graph->opset_count);
    TRY_HOST(ort->Graph_GetOperatorSets(handle, domains, versions, graph->opset_count));

    graph->opsets = ARENA_NEW(graph->arena, Onnx__Opset *, graph->opset_count);
    for (size_t o = 0; o < graph->opset_count; o++) {
        Onnx__Opset *opset = graph->opsets[o] =
            MESSAGE_NEW(graph->arena, Onnx__Opset, onnx__opset__descriptor);
        opset->domain = (char *)domains[o];
        opset->has_version = true;
        opset->version = versions[o];
    }
    return TN_OK;
}

tn_status host_graph_read(const OrtGraph *handle, HostGraph *graph, Error *err) {
    *graph = (HostGraph){.arena = arena_new(), .values = g_hash_table_new(g_str_hash, g_str_equal)};
    TRY(read_opsets(handle, graph, err));
    const OrtNode **nodes;
    size_t count;
    TRY(host_list_nodes(graph->arena, handle, &nodes, &count, err));

    graph->nodes = ARENA_NEW(graph->arena, HostNode, count);
    for (; graph->node_count < (int)count; graph->node_count++) {
        HostNode *node = &graph->nodes[graph->node_count];
        node->handle = nodes[graph->node_count];
        TRY(host_graph_read_values(graph, node->handle, &node->reads, &node->writes, err));
        for (int w = 0; w < node->writes.count; w++)
            node->writes.items[w]->producer = graph->node_count;
        if (host_node_message(graph->arena, node->handle, &node->proto, err) != TN_OK)
            node->proto = NULL;
    }
    return TN_OK;
}

void host_graph_clear(HostGraph *graph) {
    g_clear_pointer(&graph->values, g_hash_table_unref);
    arena_free(graph->arena);
}
