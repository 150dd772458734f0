/* One walk both builds the graph and collects the obstacles to compiling it. A node that fails leaves its
 * outputs unknown. A node with an unknown input is not built, but it is counted, and the graphs inside it are
 * walked. */
#include "onnx/import.h"

#include "onnx/format/catalog.h"
#include "onnx/learn_sizes.h"
#include "onnx/operators/families/table.h"
#include "onnx/scope.h"

#include <string.h>

/* One node on its way through the walk. */
typedef struct {
    Scope *scope;
    const Onnx__Node *proto;
    const char *name;
    Value *inputs, *outputs;
    Value result;            /* what all of its outputs have in common */
    bool is_known;           /* all inputs are */
    GHashTable *attempts;    /* by attribute: the GraphAttempt that was made last; or null */
    bool has_inner_obstacle; /* which says more than its own failure would */
} NodeVisit;

/* A graph in an attribute may be built several times, and only the last counts. */
typedef struct {
    ImportDiagnostics diagnostics;
    size_t node_count, link_count;
} GraphAttempt;

static tn_status walk_nodes(Scope *scope, Error *err);

static void attempt_free(void *attempt) {
    diagnostics_clear(&((GraphAttempt *)attempt)->diagnostics);
    g_free(attempt);
}

static Scope scope_inside(const NodeVisit *visit, const Onnx__Graph *proto) {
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
                     (Value){inputs ? inputs[i] : NULL, .sources = visit->result.sources});
    TRY(walk_nodes(scope, err));
    visit->result.is_blocked |= scope->is_blocked;
    visit->scope->is_blocked |= scope->is_blocked;

    for (size_t i = 0; outputs && i < scope->proto->n_output; i++) {
        Value value;
        TRY(scope_look_up(scope, names[i], &value, err));
        visit->result.sources |= value.sources;
        g_ptr_array_add(outputs, value.node);
    }
    return TN_OK;
}

/* Counts the operators in the graphs of a node that is not built. */
static tn_status look_at_graphs(NodeVisit *visit, Error *err) {
    for (size_t a = 0; a < visit->proto->n_attribute; a++) {
        const Onnx__Graph *proto = branches_find(visit->scope->file.branches, visit->proto->attribute[a]);
        if (!proto)
            continue;
        g_auto(Scope) scope = scope_inside(visit, proto);
        TRY(walk_graph(visit, &scope, NULL, NULL, err));
    }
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

static tn_status import_graph(void *context, const Onnx__Attribute *attribute, Graph *graph,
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
    g_auto(Scope) scope = scope_inside(visit, proto);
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
static void report_attempts(NodeVisit *visit, bool has_failed) {
    for (size_t a = 0; visit->attempts && a < visit->proto->n_attribute; a++) {
        const GraphAttempt *attempt = g_hash_table_lookup(visit->attempts, visit->proto->attribute[a]);
        if (attempt && (has_failed || diagnostics_is_clean(&attempt->diagnostics)))
            diagnostics_merge(visit->scope->diagnostics, &attempt->diagnostics);
    }
    g_clear_pointer(&visit->attempts, g_hash_table_unref);
}

static Op start_op(NodeVisit *visit, Error *err) {
    Graph *graph = visit->scope->graph;
    graph_begin_operator(graph, visit->name, visit->proto->op_type);
    Op op = op_start(graph, &visit->scope->file, visit->proto, err);
    op.import_graph = import_graph;
    op.importer = visit;
    for (int i = 0; i < op.input_count; i++)
        op.inputs[i] = visit->inputs[i].node;
    return op;
}

static void note_failure(const NodeVisit *visit, Error *err);

/* Of calls in functions. Exporters reach a dozen. */
enum { MAX_CALL_DEPTH = 64 };

static tn_status check_call(const FunctionCall *call, Error *err) {
    const Onnx__Function *function = call->function;
    int depth = 1;
    for (const FunctionCall *caller = call->caller; caller; caller = caller->caller, depth++)
        if (caller->function == function)
            return error_set(err, "the function \"%s\" calls itself, and recursion is not supported",
                             function->name);
    if (depth > MAX_CALL_DEPTH)
        return error_set(err, "functions are nested more than the limit of %d deep", MAX_CALL_DEPTH);
    if (call->node->n_input > function->n_input || call->node->n_output > function->n_output)
        return error_set(err, "it has %zu inputs and %zu outputs, and the function has %zu and %zu",
                         call->node->n_input, call->node->n_output, function->n_input, function->n_output);
    return TN_OK;
}

static bool is_wanted(const NodeVisit *visit, size_t output) {
    const char *name = visit->proto->output[output];
    return *name && g_hash_table_contains(visit->scope->order.needed, name);
}

static tn_status walk_call(NodeVisit *visit, const Onnx__Function *function, Error *err) {
    Scope *outer = visit->scope;
    Arena *arena = outer->import->arena;
    const Onnx__Node *node = visit->proto;
    FunctionCall call = {function, node, outer->call};
    TRY(check_call(&call, err));

    Onnx__Graph body = function_body(function);
    g_auto(Scope) scope = scope_inside(visit, &body);
    scope.outer = NULL;
    scope.call = &call;
    scope.path = arena_printf(arena, "%s/", visit->name);
    scope.file.opset =
        onnx_standard_opset(function->opset_import, function->n_opset_import, outer->file.opset);

    char **wanted = ARENA_NEW(arena, char *, node->n_output + 1);
    for (size_t i = 0, count = 0; i < node->n_output; i++)
        if (is_wanted(visit, i))
            wanted[count++] = function->output[i];
    outer->import->link_count += function->n_input + function->n_attribute_proto;
    TRY(scope_open(&scope, wanted, err));
    for (size_t i = 0; i < function->n_input; i++)
        scope_define(&scope, function->input[i],
                     i < node->n_input ? visit->inputs[i] : (Value){.is_omitted = true});

    TRY(walk_nodes(&scope, err));
    outer->is_blocked |= scope.is_blocked;
    for (size_t i = 0; i < node->n_output; i++)
        if (is_wanted(visit, i))
            TRY(scope_look_up(&scope, function->output[i], &visit->outputs[i], err));
    return TN_OK;
}

static tn_status check_opset(const char *name, int opset, Error *err) {
    if (opset > ONNX_NEWEST_OPSET) {
        error_format(err, "opset %d is newer than %d, the newest that this version knows", opset,
                     ONNX_NEWEST_OPSET);
        return error_hint(err, "export the model for opset %d or lower", ONNX_NEWEST_OPSET);
    }
    int first = catalog_first_opset(name);
    if (opset >= first)
        return TN_OK;
    if (opset == 0)
        error_format(err, "the model names no opset for the standard operators");
    else
        error_format(err, "%s came with opset %d, and the model has opset %d", name, first, opset);
    return error_hint(err, "export the model for opset %d or higher", MAX(first, 7));
}

static tn_status walk_operator(NodeVisit *visit, const Operator *row, Error *err) {
    ImportDiagnostics *diagnostics = visit->scope->diagnostics;
    if (!row->domain)
        TRY(check_opset(row->name, visit->scope->file.opset, err));
    if (!visit->is_known || !diagnostics_should_continue(diagnostics)) {
        diagnostics->unchecked_count++;
        /* An ordinary import must not report an operator in a branch that might never be taken. */
        return diagnostics->keeps_going ? look_at_graphs(visit, err) : TN_OK;
    }

    Op op = start_op(visit, err);
    tn_status status = operator_build(row, &op);
    report_attempts(visit, status != TN_OK);
    TRY(status);
    visit->has_inner_obstacle = false;
    for (size_t i = 0; i < visit->proto->n_output; i++) {
        if (!op.outputs[i] && is_wanted(visit, i))
            return error_set(err, "its output %zu, \"%s\", is not supported", i, visit->proto->output[i]);
        visit->outputs[i].node = op.outputs[i];
    }
    return TN_OK;
}

/* Looks at all of them, and reports the first that fails. */
static tn_status read_inputs(NodeVisit *visit, Error *err) {
    tn_status status = TN_OK;
    Error later;
    visit->is_known = true;
    for (size_t i = 0; i < visit->proto->n_input; i++) {
        Value *input = &visit->inputs[i];
        input->is_omitted = !*visit->proto->input[i];
        if (!input->is_omitted && scope_look_up(visit->scope, visit->proto->input[i], input,
                                                status == TN_OK ? err : &later) != TN_OK)
            status = TN_FAILED;
        visit->is_known &= input->node || input->is_omitted;
        visit->result.sources |= input->sources;
        visit->result.is_blocked |= input->is_blocked;
    }
    return status;
}

/* Appends the bindings of the inputs among `sources`. */
static void append_bindings(const GArray *inputs, uint64_t sources, Error *err) {
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < inputs->len; i++) {
        const Input *input = &g_array_index(inputs, Input, i);
        if (!(sources & scope_source(i)))
            continue;

        for (const GSList *option = input->options; option; option = option->next) {
            if (!g_hash_table_add(seen, option->data))
                continue;
            g_strlcat(err->message, g_hash_table_size(seen) == 1 ? "; with " : ", ", sizeof err->message);
            g_strlcat(err->message, option->data, sizeof err->message);
        }
    }
}

static void note_failure(const NodeVisit *visit, Error *err) {
    Import *import = visit->scope->import;
    g_autoptr(Arena) arena = arena_new();
    /* A cause that is about the opset is the same for every operator. */
    bool is_general = visit->scope->file.opset > ONNX_NEWEST_OPSET || visit->scope->file.opset == 0;
    const char *key = arena_printf(arena, "%s %s", is_general ? "" : visit->proto->op_type, err->message);
    g_autoptr(GString) inputs = g_string_new(NULL);
    for (size_t i = 0; i < visit->proto->n_input; i++) {
        const Node *input = visit->inputs[i].node;
        if (input)
            g_string_append_printf(inputs, "%s%s%s", inputs->len ? ", " : " of ",
                                   dtype_info(input->type)->name, sym_shape_text(arena, &input->shape));
    }
    error_prefix(err, "node \"%s\" (%s%.400s)", visit->name, visit->proto->op_type, inputs->str);
    append_bindings(import->inputs, visit->result.sources, err);
    diagnostics_add(visit->scope->diagnostics, OBSTACLE_NODE, key, err);
}

static tn_status walk_node(NodeVisit *visit, Error *err) {
    Scope *scope = visit->scope;
    Import *import = scope->import;
    const Onnx__Node *node = visit->proto;
    bool is_standard = onnx_domain_is_standard(node->domain);
    const Onnx__Function *function = functions_find(import->functions, node);
    bool is_overridden = function && (*node->overload || !is_standard);
    const Operator *row = is_overridden ? NULL : operator_find_in(node->domain, node->op_type);
    bool is_call = function && !row;
    if (!is_call)
        diagnostics_count_operator(scope->diagnostics, node->domain, node->op_type, row != NULL);

    tn_status status = read_inputs(visit, err);
    if (!is_call && !row) {
        visit->result.is_blocked = scope->is_blocked = true;
        if (status != TN_OK)
            note_failure(visit, err);
        return look_at_graphs(visit, err);
    }
    if (status != TN_OK)
        note_failure(visit, err);

    TRY(function_resolve(import->arena, scope->call, node, &visit->proto, err));
    return is_call ? walk_call(visit, function, err) : walk_operator(visit, row, err);
}

/* The longest name of a node, which keeps its end. Calls in calls would otherwise multiply names' lengths. */
enum { MAX_NAME_BYTES = 400 };

static const char *node_name(const Scope *scope, const Onnx__Node *node) {
    const char *own = node->name && *node->name ? node->name : node->output[0];
    g_autofree char *whole = g_strconcat(scope->path, own, NULL);
    size_t length = strlen(whole);
    return arena_printf(scope->import->arena, "%s", whole + length - MIN(length, MAX_NAME_BYTES));
}

/* Fails only beyond a limit, when there is no sense in going on. */
static tn_status walk_nodes(Scope *scope, Error *err) {
    for (guint n = 0; n < scope->order.nodes->len; n++) {
        const Onnx__Node *node = scope->order.nodes->pdata[n];
        g_autofree Value *values = g_new0(Value, node->n_input + node->n_output);
        NodeVisit visit = {.scope = scope,
                           .proto = node,
                           .name = node_name(scope, node),
                           .inputs = values,
                           .outputs = values + node->n_input};
        bool has_failed = walk_node(&visit, err) != TN_OK;
        if (scope->import->is_over_limit)
            return TN_FAILED;
        if (has_failed && !visit.has_inner_obstacle)
            note_failure(&visit, err);
        for (size_t i = 0; i < node->n_output; i++) {
            Value value = has_failed ? (Value){.is_blocked = true} : visit.outputs[i];
            if (value.node && !scope->call && !scope->is_in_loop)
                graph_name_tensor(scope->graph, value.node, node->output[i]);
            value.sources |= visit.result.sources;
            value.is_blocked |= visit.result.is_blocked;
            if (*node->output[i] && !scope_define(scope, node->output[i], value)) {
                error_format(err, "its output \"%s\" is also an input", node->output[i]);
                note_failure(&visit, err);
            }
        }
    }
    return TN_OK;
}

static tn_status walk_model(Scope *scope, char *const outputs[], const char *source, Error *err) {
    Import *import = scope->import;
    if (!outputs[0]) {
        error_format(err, "the model has no outputs");
        return error_hint(err, "name some with --output");
    }

    TRY(functions_index(scope->file.proto, &import->functions, err));
    TRY(scope_open(scope, outputs, err));
    for (guint i = 0; i < import->inputs->len; i++) {
        const Input *input = &g_array_index(import->inputs, Input, i);
        if (!scope_define(scope, input->name, (Value){.node = input->node, .sources = scope_source(i)}))
            return error_set(err, "two inputs are named \"%s\"", input->name);
    }

    TRY(walk_nodes(scope, err));
    if (scope->diagnostics->unsupported_count)
        scope_suggest_cut(scope);

    for (; *outputs; outputs++) {
        Value value;
        if (scope_look_up(scope, *outputs, &value, err) != TN_OK)
            return error_context(err, "%s", source);
        if (value.is_omitted)
            return error_set(err, "%s \"%s\" is an input that the call of a function omits", source,
                             *outputs);
        if (value.node)
            graph_output(scope->graph, *outputs, value.node);
    }
    return TN_OK;
}

typedef struct {
    const OnnxFile *file;
    char **outputs; /* of --output, or null */
    Graph *graph;
    GArray *inputs;
} ImportRequest;

static void walk_file(void *context, ImportDiagnostics *diagnostics) {
    const ImportRequest *request = context;
    Graph *graph = request->graph;
    const Onnx__Graph *proto = request->file->proto->graph;
    inputs_make_nodes(request->inputs, graph);

    Import import = {.arena = graph->arena, .inputs = request->inputs};
    g_auto(Scope) scope = {&import, graph, diagnostics, .file = *request->file, .proto = proto, .path = ""};
    char **outputs = request->outputs ? request->outputs : onnx_output_names(graph->arena, proto);
    Error err = {0};
    if (walk_model(&scope, outputs, request->outputs ? "--output" : "output", &err) != TN_OK)
        diagnostics_add(diagnostics, OBSTACLE_MODEL, NULL, &err);
    g_clear_pointer(&import.functions, g_hash_table_unref);
}

tn_status onnx_import_with_diagnostics(const OnnxFile *file, const ParsedBindings *bindings, Graph *graph,
                                       GArray *inputs, ImportDiagnostics *diagnostics, Error *err) {
    TRY(inputs_bind(graph->arena, file->proto->graph, bindings, inputs, diagnostics, err));
    graph->source_bytes += file->bytes;
    for (guint i = 0; i < inputs->len; i++)
        if (g_array_index(inputs, Input, i).values)
            graph->source_bytes += g_bytes_get_size(g_array_index(inputs, Input, i).values);

    ImportRequest request = {file, bindings->outputs, graph, inputs};
    learn_sizes(graph, inputs, walk_file, &request, diagnostics);
    return TN_OK;
}

tn_status onnx_import(const OnnxFile *file, const ParsedBindings *bindings, Graph *graph, Error *err) {
    g_autoptr(GArray) inputs = inputs_new();
    g_auto(ImportDiagnostics) diagnostics = diagnostics_start(graph->arena, false);
    TRY(onnx_import_with_diagnostics(file, bindings, graph, inputs, &diagnostics, err));
    return diagnostics_check(&diagnostics, err);
}
