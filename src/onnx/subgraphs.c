/* The graphs in a node's attributes: branches, the bodies of loops, and what an operator inlines. */
#include "onnx/visit.h"

/* A graph in an attribute may be built several times, and only the last counts. */
typedef struct {
    ImportDiagnostics diagnostics;
    size_t node_count, link_count;
} GraphAttempt;

static void attempt_free(void *attempt) {
    diagnostics_clear(&((GraphAttempt *)attempt)->diagnostics);
    g_free(attempt);
}

Scope subgraphs_scope(const NodeVisit *visit, const Onnx__Graph *proto) {
    Scope *outer = visit->scope;
    return (Scope){outer->import, outer->graph, outer->diagnostics, outer->is_in_loop,  outer->file,
                   proto,         outer,        outer->call,        .path = outer->path};
}

/* Without `inputs`, the graph is only looked at. `outputs` may then be null too. */
static tn_status walk_graph(NodeVisit *visit, Scope *scope, Node *const inputs[], GPtrArray *outputs,
                            Error *err) {
    char **names = onnx_output_names(scope->import->arena, scope->proto);
    TRY(scope_open(scope, names, err));
    for (size_t i = 0; i < scope->proto->n_input; i++)
        scope_define(scope, scope->proto->input[i]->name,
                     (Value){inputs ? inputs[i] : NULL, .sources = visit->sources});
    TRY(walk_nodes(scope, err));

    for (size_t i = 0; outputs && i < scope->proto->n_output; i++) {
        Value value;
        TRY(scope_look_up(scope, names[i], &value, err));
        visit->sources |= value.sources;
        g_ptr_array_add(outputs, value.node);
    }
    return TN_OK;
}

static tn_status look_at(NodeVisit *visit, const Onnx__Attribute *attribute, Error *err) {
    const Onnx__Graph *proto = branches_find(visit->scope->file.branches, attribute);
    if (!proto)
        return TN_OK;
    g_auto(Scope) scope = subgraphs_scope(visit, proto);
    return walk_graph(visit, &scope, NULL, NULL, err);
}

tn_status subgraphs_look_at(NodeVisit *visit, Error *err) {
    for (size_t a = 0; a < visit->proto->n_attribute; a++)
        TRY(look_at(visit, visit->proto->attribute[a], err));
    return TN_OK;
}

static GraphAttempt *start_attempt(NodeVisit *visit, const Onnx__Attribute *attribute) {
    Import *import = visit->scope->import;
    visit->attempts =
        visit->attempts ? visit->attempts : g_hash_table_new_full(NULL, NULL, NULL, attempt_free);
    const GraphAttempt *earlier = g_hash_table_lookup(visit->attempts, attribute);
    if (earlier) {
        import->node_count -= earlier->node_count;
        import->link_count -= earlier->link_count;
        import->repeated_count += earlier->node_count + 1;
    }

    GraphAttempt *attempt = g_new(GraphAttempt, 1);
    *attempt = (GraphAttempt){
        diagnostics_start(visit->scope->diagnostics->arena, visit->scope->diagnostics->keeps_going),
        import->node_count, import->link_count};
    g_hash_table_insert(visit->attempts, (void *)attribute, attempt);
    return attempt;
}

tn_status subgraphs_import(void *context, const Onnx__Attribute *attribute, Graph *graph,
                           Node *const inputs[], int input_count, GPtrArray *outputs, Error *err) {
    NodeVisit *visit = context;
    Import *import = visit->scope->import;
    const Onnx__Graph *proto = branches_find(visit->scope->file.branches, attribute);
    if (!proto)
        return error_set(err, "its %s is damaged, or nested more than %d deep", attribute->name,
                         MAX_BRANCH_DEPTH);
    if (proto->n_input != (size_t)input_count)
        return error_set(err, "its %s has %zu inputs, and must have %d", attribute->name, proto->n_input,
                         input_count);

    GraphAttempt *attempt = start_attempt(visit, attribute);
    g_auto(Scope) scope = subgraphs_scope(visit, proto);
    scope.is_in_loop |= graph != scope.graph && input_count > 0;
    scope.graph = graph;
    scope.diagnostics = &attempt->diagnostics;
    tn_status status = walk_graph(visit, &scope, inputs, outputs, err);
    attempt->node_count = import->node_count - attempt->node_count;
    attempt->link_count = import->link_count - attempt->link_count;

    visit->has_inner_obstacle = status == TN_OK && diagnostics_check(&attempt->diagnostics, err) != TN_OK;
    if (status != TN_OK || visit->has_inner_obstacle)
        return TN_FAILED;
    if (!g_ptr_array_find(outputs, NULL, NULL))
        return TN_OK;
    visit->has_inner_obstacle = !diagnostics_is_clean(visit->scope->diagnostics);
    return error_set(err, "an output of its %s has no value", attribute->name);
}

/* What is wrong inside a node that was built all the same is in a branch that is never taken. */
void subgraphs_report(NodeVisit *visit, bool has_failed) {
    for (size_t a = 0; a < visit->proto->n_attribute; a++) {
        const Onnx__Attribute *attribute = visit->proto->attribute[a];
        const GraphAttempt *attempt =
            visit->attempts ? g_hash_table_lookup(visit->attempts, attribute) : NULL;
        if (!attempt && has_failed && visit->scope->diagnostics->keeps_going)
            look_at(visit, attribute, &(Error){0});
        if (attempt && (has_failed || diagnostics_is_clean(&attempt->diagnostics)))
            diagnostics_merge(visit->scope->diagnostics, &attempt->diagnostics);
    }
    g_clear_pointer(&visit->attempts, g_hash_table_unref);
}
