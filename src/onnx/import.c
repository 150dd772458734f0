/* One walk both builds the graph and collects the obstacles to compiling it. A node that fails leaves its
 * outputs unknown. A node with an unknown input is not built, but it is counted, and the graphs inside it are
 * walked. */
#include "onnx/import.h"

#include "onnx/format/catalog.h"
#include "onnx/last_outputs.h"
#include "onnx/learn_sizes.h"
#include "onnx/operators/families/table.h"
#include "onnx/states.h"
#include "onnx/user_calls.h"
#include "onnx/visit.h"

#include <string.h>

static Op start_op(NodeVisit *visit, Error *err) {
    Graph *graph = visit->scope->graph;
    graph_begin_operator(graph, visit->name, visit->proto->op_type);
    Op op = op_start(graph, &visit->scope->file, visit->proto, err);
    op.import_graph = subgraphs_import;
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
    g_auto(Scope) scope = subgraphs_scope(visit, &body);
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

/* Without a row, only a function of the user's knows the operator. */
static tn_status walk_operator(NodeVisit *visit, const Operator *row, Error *err) {
    ImportDiagnostics *diagnostics = visit->scope->diagnostics;
    if (row && !row->domain)
        TRY(check_opset(row->name, visit->scope->file.opset, err));
    if (!visit->is_known || !diagnostics_should_continue(diagnostics)) {
        diagnostics->unchecked_count++;
        /* An ordinary import must not report an operator in a branch that might never be taken. */
        return diagnostics->keeps_going ? subgraphs_look_at(visit, err) : TN_OK;
    }

    Op op = start_op(visit, err);
    BuiltNode built = {visit->name, visit->proto,
                       arena_copy(op.arena, (const void *)op.inputs, (size_t)op.input_count * sizeof(Node *)),
                       op.outputs};
    tn_status status = row ? operator_build(row, &op)
                           : user_call_declare_outputs(op.graph, visit->scope->proto, &built, err);
    subgraphs_report(visit, status != TN_OK);
    TRY(status);
    visit->has_inner_obstacle = false;
    TRY(hand_over_node(visit, built.inputs, op.outputs, err));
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
        visit->sources |= input->sources;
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
        if (node_is_container(input))
            g_string_append_printf(inputs, "%s%s", inputs->len ? ", " : " of ", input->label);
        else if (input)
            g_string_append_printf(inputs, "%s%s%s", inputs->len ? ", " : " of ",
                                   dtype_info(input->type)->name, sym_shape_text(arena, &input->shape));
    }
    error_prefix(err, "node \"%s\" (%s%.400s)", visit->name, visit->proto->op_type, inputs->str);
    append_bindings(import->inputs, visit->sources, err);
    diagnostics_add(visit->scope->diagnostics, OBSTACLE_NODE, key, err);
}

static tn_status walk_node(NodeVisit *visit, Error *err) {
    Scope *scope = visit->scope;
    Import *import = scope->import;
    const Onnx__Node *node = visit->proto;
    bool is_standard = onnx_domain_is_standard(node->domain);
    const Onnx__Function *function = functions_find(import->functions, node);
    bool is_overridden = function && (*node->overload || !is_standard);
    const Operator *row = user_operators_find(import->user_operators, node);
    row = row || is_overridden ? row : operator_find_in(node->domain, node->op_type);
    bool is_known = row || user_function_of_node(import->user_operators, node),
         is_call = function && !is_known;
    if (!is_call)
        diagnostics_count_operator(scope->diagnostics, node->domain, node->op_type, is_known);

    tn_status status = read_inputs(visit, err);
    if (status != TN_OK)
        note_failure(visit, err);
    visit->is_unsupported = !is_call && !is_known;
    if (visit->is_unsupported)
        return subgraphs_look_at(visit, err);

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

tn_status walk_nodes(Scope *scope, Error *err) {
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
        if ((has_failed || visit.is_unsupported) && !scope->outer && !scope->call)
            g_ptr_array_add(scope->diagnostics->blocked_nodes,
                            arena_printf(scope->diagnostics->arena, "%s", visit.name));
        for (size_t i = 0; i < node->n_output; i++) {
            Value value = has_failed ? (Value){0} : visit.outputs[i];
            if (value.node && !scope->call && !scope->is_in_loop)
                graph_name_tensor(scope->graph, value.node, node->output[i]);
            value.sources |= visit.sources;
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
    for (; *outputs; outputs++) {
        Value value;
        if (scope_look_up(scope, *outputs, &value, err) != TN_OK)
            return error_context(err, "%s", source);
        if (value.is_omitted)
            return error_set(err, "%s \"%s\" is an input that the call of a function omits", source,
                             *outputs);
        if (node_is_container(value.node))
            return error_set(err,
                             "%s \"%s\" is a sequence or an optional, and a model's outputs must be tensors",
                             source, *outputs);
        if (value.node && value.node->bits)
            return error_set(err, "%s \"%s\" has %d bits, and such integers can only be dequantised", source,
                             *outputs, value.node->bits);
        if (value.node)
            graph_output(scope->graph, *outputs, value.node);
    }
    return TN_OK;
}

typedef struct {
    const OnnxFile *file;
    const ParsedBindings *bindings;
    Graph *graph;
    GArray *inputs;
    UserOperators user_operators;
    HandedMatches matches;
    StateRequest states;
} ImportRequest;

static void request_clear(ImportRequest *request) {
    user_operators_clear(&request->user_operators);
    g_hash_table_unref(request->matches.key_of_origin);
    g_hash_table_unref(request->matches.node_of_key);
    g_hash_table_unref(request->matches.match_of_last_key);
    g_hash_table_unref(request->matches.matched_patterns);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ImportRequest, request_clear)

/* An obstacle may have left outputs unknown. The graph then has no states. */
static tn_status bind_outputs(const ImportRequest *request, Error *err) {
    Graph *graph = request->graph;
    guint count = g_strv_length(request->states.outputs);
    if (count == 0 || graph->outputs->len < (guint)graph->operand_count + count) {
        g_array_set_size(graph->states, 0);
        return TN_OK;
    }
    TRY(states_connect(&request->states, graph, err));
    return last_outputs_slice(graph, request->bindings->last, err);
}

static void walk_file(void *context, ImportDiagnostics *diagnostics) {
    ImportRequest *request = context;
    Graph *graph = request->graph;
    const Onnx__Graph *proto = request->file->proto->graph;
    inputs_make_nodes(request->inputs, graph);
    states_declare(&request->states, graph);

    Import import = {.arena = graph->arena,
                     .inputs = request->inputs,
                     .user_operators = &request->user_operators,
                     .matches = &request->matches};
    g_auto(Scope) scope = {&import, graph, diagnostics, .file = *request->file, .proto = proto, .path = ""};
    Error err = {0};
    const char *source = request->bindings->outputs ? "--output" : "output";
    if (walk_model(&scope, request->states.outputs, source, &err) != TN_OK)
        diagnostics_add(diagnostics, OBSTACLE_MODEL, NULL, &err);
    if (bind_outputs(request, &err) != TN_OK)
        diagnostics_add(diagnostics, OBSTACLE_MODEL, NULL, &err);
    g_clear_pointer(&import.functions, g_hash_table_unref);
}

/* Walks once more, now that the matches are known. */
static tn_status hand_over_matches(ImportRequest *request, ImportDiagnostics *diagnostics, Error *err) {
    FusionPatterns patterns = request->user_operators.called_patterns;
    if (patterns.count == 0)
        return TN_OK;

    hand_over_find_matches(&request->matches, &request->user_operators, request->graph);
    for (int p = 0; p < patterns.count; p++) {
        if (g_hash_table_contains(request->matches.matched_patterns, patterns.items[p].name))
            continue;
        error_format(err, "--call names the pattern \"%s\", which matches no whole nodes of the model",
                     patterns.items[p].name);
        return error_hint(
            err, "`tuned tasks MODEL --graph import`, which shows what patterns for --call are matched on");
    }

    diagnostics_clear(diagnostics);
    *diagnostics = diagnostics_start(diagnostics->arena, diagnostics->keeps_going);
    graph_restart(request->graph);
    size_facts_restart(&request->graph->sizes, false);
    walk_file(request, diagnostics);
    return TN_OK;
}

tn_status onnx_import_with_diagnostics(const OnnxFile *file, const ParsedBindings *bindings, Graph *graph,
                                       GArray *inputs, ImportDiagnostics *diagnostics, Error *err) {
    TRY(inputs_bind(graph->arena, file->proto->graph, bindings, inputs, diagnostics, err));
    graph->source_bytes += file->bytes;
    for (guint i = 0; i < inputs->len; i++)
        if (g_array_index(inputs, Input, i).values)
            graph->source_bytes += g_bytes_get_size(g_array_index(inputs, Input, i).values);

    g_auto(ImportRequest) request = {
        file, bindings, graph, inputs,
        .matches = {g_hash_table_new(NULL, NULL), g_hash_table_new(g_str_hash, g_str_equal),
                    g_hash_table_new(g_str_hash, g_str_equal), g_hash_table_new(g_str_hash, g_str_equal)}};
    TRY(user_operators_load(graph->arena, bindings, graph->patterns, &request.user_operators, err));
    TRY(states_pair(graph->arena, file, bindings, inputs, &request.states, err));
    learn_sizes(graph, inputs, walk_file, &request, diagnostics);
    if (!diagnostics_is_clean(diagnostics))
        return TN_OK;
    TRY(user_operators_check_used(&request.user_operators, diagnostics->use_of_name, err));
    return hand_over_matches(&request, diagnostics, err);
}

tn_status onnx_import(const OnnxFile *file, const ParsedBindings *bindings, Graph *graph, Error *err) {
    g_autoptr(GArray) inputs = inputs_new();
    g_auto(ImportDiagnostics) diagnostics = diagnostics_start(graph->arena, false);
    TRY(onnx_import_with_diagnostics(file, bindings, graph, inputs, &diagnostics, err));
    return diagnostics_check(&diagnostics, err);
}
