#include "onnx/scope.h"

#include "graph/body.h"
#include "onnx/operators/operator.h"

/* A transformer of a hundred layers has some tens of thousands of nodes. Links are the nodes' inputs, outputs
 * and attributes. */
enum { MAX_NODES = 250000, MAX_LINKS = 2000000 };
/* A body is built a few times, and so is each body inside it on each of those. */
enum { MAX_REPEATED_NODES = 1000000 };

static tn_status count_size(Import *import, const Onnx__Graph *proto, Error *err) {
    import->node_count += proto->n_node;
    import->link_count += proto->n_initializer + proto->n_input + proto->n_output;
    for (size_t i = 0; i < proto->n_node; i++)
        import->link_count +=
            proto->node[i]->n_input + proto->node[i]->n_output + proto->node[i]->n_attribute;
    if (import->node_count <= MAX_NODES && import->link_count <= MAX_LINKS &&
        import->repeated_count <= MAX_REPEATED_NODES)
        return TN_OK;
    import->is_over_limit = true;
    if (import->repeated_count > MAX_REPEATED_NODES)
        error_format(
            err,
            "its branches and loops are nested so deep that finding their sizes takes more than the limit of %d nodes",
            MAX_REPEATED_NODES);
    else if (import->node_count > MAX_NODES)
        error_format(err, "with its functions inlined, the model has more than the limit of %d nodes",
                     MAX_NODES);
    else
        error_format(
            err,
            "with its functions inlined, the model has more than the limit of %d inputs, outputs and attributes",
            MAX_LINKS);
    return error_hint(err, "split the model into several");
}

tn_status scope_open(Scope *scope, char *const wanted[], Error *err) {
    const Onnx__Graph *proto = scope->proto;
    scope->values = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    scope->initializers = g_hash_table_new(g_str_hash, g_str_equal);
    TRY(count_size(scope->import, proto, err));
    TRY(node_order(scope->file.branches, proto, wanted, &scope->order, err));
    for (size_t i = 0; i < proto->n_initializer; i++) {
        char *name = proto->initializer[i]->name;
        if (name && g_hash_table_contains(scope->order.producers, name))
            return error_set(err, "both a node and an initializer give the tensor \"%s\"", name);
        if (name)
            g_hash_table_insert(scope->initializers, name, proto->initializer[i]);
    }
    return TN_OK;
}

void scope_close(Scope *scope) {
    g_clear_pointer(&scope->values, g_hash_table_unref);
    g_clear_pointer(&scope->initializers, g_hash_table_unref);
    node_order_clear(&scope->order);
}

bool scope_define(Scope *scope, const char *name, Value value) {
    return g_hash_table_insert(scope->values, (void *)name, g_memdup2(&value, sizeof value));
}

static bool is_sparse(const Onnx__Graph *proto, const char *name) {
    for (size_t i = 0; i < proto->n_sparse_initializer; i++) {
        const Onnx__Tensor *values = proto->sparse_initializer[i]->values;
        if (values && g_strcmp0(values->name, name) == 0)
            return true;
    }
    return false;
}

static tn_status look_up_anywhere(Scope *scope, const char *name, Value *value, Error *err) {
    *value = (Value){0};
    for (; scope; scope = scope->outer) {
        const Value *known = g_hash_table_lookup(scope->values, name);
        if (known) {
            *value = *known;
            return TN_OK;
        }
        if (is_sparse(scope->proto, name))
            return error_set(err, "tensor \"%s\": sparse tensors are not supported", name);
        Onnx__Tensor *tensor = g_hash_table_lookup(scope->initializers, name);
        if (!tensor)
            continue;
        if (onnx_file_constant(&scope->file, tensor, scope->graph, &value->node, err) != TN_OK)
            return error_context(err, "tensor \"%s\"", name);
        scope_define(scope, tensor->name, *value);
        return TN_OK;
    }

    error_format(err, "no input, initializer or node gives the tensor \"%s\"", name);
    return error_hint(err, "check the name; onnx.checker finds nodes that are missing");
}

tn_status scope_look_up(Scope *scope, const char *name, Value *value, Error *err) {
    TRY(look_up_anywhere(scope, name, value, err));
    if (value->node && !node_is_container(value->node))
        value->node = graph_capture(scope->graph, value->node);
    return TN_OK;
}

uint64_t scope_source(guint input) {
    return UINT64_C(1) << MIN(input, 63);
}
