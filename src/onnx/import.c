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
    Value result;  /* what all of its outputs have in common */
    bool is_known; /* all inputs are */
} NodeVisit;

static tn_status walk_nodes(Scope *scope, Error *err);

static Op start_op(const NodeVisit *visit, Error *err) {
    Graph *graph = visit->scope->import->graph;
    graph_begin_operator(graph, visit->name, visit->proto->op_type);
    Op op = op_start(graph, &visit->scope->file, visit->proto, err);
    for (int i = 0; i < op.input_count; i++)
        op.inputs[i] = visit->inputs[i].node;
    return op;
}

/* `results` may be null, if the branch is only to be looked at; `argument`, unless it has one input. */
static tn_status walk_branch(NodeVisit *visit, const Onnx__Graph *branch, const Value *argument,
                             Value results[], Error *err) {
    Scope *outer = visit->scope;
    g_auto(Scope) scope = {.import = outer->import,
                           .file = outer->file,
                           .proto = branch,
                           .outer = outer,
                           .call = outer->call,
                           .path = outer->path};
    char **names = onnx_output_names(outer->import->graph->arena, branch);
    TRY(scope_open(&scope, names, err));
    for (size_t i = 0; (argument || !results) && i < branch->n_input; i++)
        scope_define(&scope, branch->input[i]->name, argument ? *argument : (Value){0});
    TRY(walk_nodes(&scope, err));
    visit->result.is_blocked |= scope.is_blocked;
    outer->is_blocked |= scope.is_blocked;
    for (size_t i = 0; results && i < branch->n_output; i++)
        TRY(scope_look_up(&scope, names[i], &results[i], err));
    return TN_OK;
}

static tn_status walk_all_branches(NodeVisit *visit, Error *err) {
    for (size_t a = 0; a < visit->proto->n_attribute; a++) {
        const Onnx__Graph *branch = branches_find(visit->scope->file.branches, visit->proto->attribute[a]);
        if (branch)
            TRY(walk_branch(visit, branch, NULL, NULL, err));
    }
    return TN_OK;
}

static void note_failure(const NodeVisit *visit, Error *err);

/* An If with a constant condition is replaced by the branch that it takes. If the condition is unknown, the
 * branches are walked only for `tuned info`. An ordinary import must not report an unsupported operator in a
 * branch that may never be taken. */
static tn_status walk_if(NodeVisit *visit, Error *err) {
    Import *import = visit->scope->import;
    Op op = start_op(visit, err);
    const Node *condition = op_input(&op, 0);
    if (visit->is_known &&
        (!condition || condition->type != DTYPE_BOOL || !sym_shape_is_single(&condition->shape)))
        return error_set(err, "its condition must be one bool");
    if (!visit->is_known || op_require_constant(&op, 0) != TN_OK) {
        if (visit->is_known)
            note_failure(visit, err);
        return import->diagnostics->keeps_going ? walk_all_branches(visit, err) : TN_OK;
    }
    const char *name = node_element(condition, 0).integer ? "then_branch" : "else_branch";
    const Onnx__Attribute *attribute = op_attribute(&op, name, ATTRIBUTE_GRAPH);
    const Onnx__Graph *branch = attribute ? branches_find(visit->scope->file.branches, attribute) : NULL;
    if (!branch || branch->n_output != visit->proto->n_output)
        return error_set(err, "its %s is damaged, or nested more than %d deep", name, MAX_BRANCH_DEPTH);
    return walk_branch(visit, branch, NULL, visit->outputs, err);
}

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
    Arena *arena = outer->import->graph->arena;
    const Onnx__Node *node = visit->proto;
    FunctionCall call = {function, node, outer->call};
    TRY(check_call(&call, err));

    Onnx__Graph body = function_body(function);
    g_auto(Scope) scope = {.import = outer->import,
                           .file = outer->file,
                           .proto = &body,
                           .call = &call,
                           .path = arena_printf(arena, "%s/", visit->name)};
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

/* For Op's member of that name. */
static tn_status inline_graph(void *importer, const Onnx__Attribute *attribute, Node **value, Error *err) {
    NodeVisit *visit = importer;
    const Onnx__Graph *body = branches_find(visit->scope->file.branches, attribute);
    if (!body || body->n_input != 1 || body->n_output != 1)
        return error_set(err, "its %s must be a graph with one input and one output", attribute->name);

    Value argument = {.node = *value, .sources = visit->result.sources}, result = {0};
    TRY(walk_branch(visit, body, &argument, &result, err));
    graph_begin_operator(visit->scope->import->graph, visit->name, visit->proto->op_type);
    visit->result.sources |= result.sources;
    *value = result.node;
    return result.node ? TN_OK : error_set(err, "its %s cannot be compiled", attribute->name);
}

static tn_status walk_operator(NodeVisit *visit, const Operator *row, Error *err) {
    ImportDiagnostics *diagnostics = visit->scope->import->diagnostics;
    if (!row->domain)
        TRY(check_opset(row->name, visit->scope->file.opset, err));
    if (!visit->is_known || !diagnostics_should_continue(diagnostics)) {
        diagnostics->unchecked_count++;
        return TN_OK;
    }
    Op op = start_op(visit, err);
    op.inline_graph = inline_graph;
    op.importer = visit;
    TRY(operator_build(row, &op));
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
    diagnostics_add(import->diagnostics, OBSTACLE_NODE, key, err);
}

static tn_status walk_node(NodeVisit *visit, Error *err) {
    Scope *scope = visit->scope;
    Import *import = scope->import;
    const Onnx__Node *node = visit->proto;
    bool is_standard = onnx_domain_is_standard(node->domain);
    const Onnx__Function *function = functions_find(import->functions, node);
    bool is_overridden = function && (*node->overload || !is_standard);
    const Operator *row = is_overridden ? NULL : operator_find_in(node->domain, node->op_type);
    bool is_if = is_standard && g_str_equal(node->op_type, "If");
    bool is_call = function && !row && !is_if;
    if (!is_call)
        diagnostics_count_operator(import->diagnostics, node->domain, node->op_type, row || is_if);

    tn_status status = read_inputs(visit, err);
    if (!is_call && !row && !is_if) {
        visit->result.is_blocked = scope->is_blocked = true;
        if (status != TN_OK)
            note_failure(visit, err);
        return walk_all_branches(visit, err);
    }
    if (status != TN_OK)
        note_failure(visit, err);

    TRY(function_resolve(import->graph->arena, scope->call, node, &visit->proto, err));
    if (is_call)
        return walk_call(visit, function, err);
    return is_if ? walk_if(visit, err) : walk_operator(visit, row, err);
}

/* The longest name of a node, which keeps its end. Calls in calls would otherwise multiply names' lengths. */
enum { MAX_NAME_BYTES = 400 };

static const char *node_name(const Scope *scope, const Onnx__Node *node) {
    const char *own = node->name && *node->name ? node->name : node->output[0];
    g_autofree char *whole = g_strconcat(scope->path, own, NULL);
    size_t length = strlen(whole);
    return arena_printf(scope->import->graph->arena, "%s", whole + length - MIN(length, MAX_NAME_BYTES));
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
        if (has_failed)
            note_failure(&visit, err);
        for (size_t i = 0; i < node->n_output; i++) {
            Value value = has_failed ? (Value){.is_blocked = true} : visit.outputs[i];
            if (value.node && !scope->call)
                graph_name_tensor(scope->import->graph, value.node, node->output[i]);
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
    if (import->diagnostics->unsupported_count)
        scope_suggest_cut(scope);

    for (; *outputs; outputs++) {
        Value value;
        if (scope_look_up(scope, *outputs, &value, err) != TN_OK)
            return error_context(err, "%s", source);
        if (value.is_omitted)
            return error_set(err, "%s \"%s\" is an input that the call of a function omits", source,
                             *outputs);
        if (value.node)
            graph_output(import->graph, *outputs, value.node);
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

    Import import = {.graph = graph, .diagnostics = diagnostics, .inputs = request->inputs};
    g_auto(Scope) scope = {.import = &import, .file = *request->file, .proto = proto, .path = ""};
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
    if (learn_sizes(graph, inputs, walk_file, &request, err) != TN_OK)
        diagnostics_add(diagnostics, OBSTACLE_SIZES, NULL, err);
    walk_file(&request, diagnostics);
    return TN_OK;
}

tn_status onnx_import(const OnnxFile *file, const ParsedBindings *bindings, Graph *graph, Error *err) {
    g_autoptr(GArray) inputs = inputs_new();
    g_auto(ImportDiagnostics) diagnostics = diagnostics_start(graph->arena, false);
    TRY(onnx_import_with_diagnostics(file, bindings, graph, inputs, &diagnostics, err));
    return diagnostics_check(&diagnostics, err);
}
