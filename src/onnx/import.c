#include "onnx/import.h"

#include "onnx/inputs.h"
#include "onnx/operator.h"

#include <string.h>

/* Of If inside If. Exporters reach two or three. */
enum { MOST_NESTING = 16 };

/* A graph, or a branch inside one. Keys are borrowed from `proto`. */
typedef struct Scope Scope;
struct Scope {
    const OnnxFile *file;
    Graph *graph;
    const Onnx__Graph *proto;
    Scope *outer;
    int depth;
    GHashTable *values;       /* name to Node */
    GHashTable *initializers; /* name to Onnx__Tensor; each becomes a value when it is first read */
    GHashTable *needed;       /* names, owned */
};

static Scope scope_open(const OnnxFile *file, Graph *graph, const Onnx__Graph *proto, Scope *outer) {
    Scope scope = {.file = file, .graph = graph, .proto = proto, .outer = outer};
    scope.depth = outer ? outer->depth + 1 : 0;
    scope.values = g_hash_table_new(g_str_hash, g_str_equal);
    scope.initializers = g_hash_table_new(g_str_hash, g_str_equal);
    scope.needed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < proto->n_initializer; i++)
        if (proto->initializer[i]->name)
            g_hash_table_insert(scope.initializers, proto->initializer[i]->name, proto->initializer[i]);
    return scope;
}

static void scope_close(Scope *scope) {
    g_hash_table_unref(scope->values);
    g_hash_table_unref(scope->initializers);
    g_hash_table_unref(scope->needed);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scope, scope_close)

static void graph_proto_free(Onnx__Graph *proto) {
    onnx__graph__free_unpacked(proto, NULL);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Onnx__Graph, graph_proto_free)

static tn_status look_up(Scope *scope, const char *name, Node **node, Error *err) {
    for (; scope; scope = scope->outer) {
        if ((*node = g_hash_table_lookup(scope->values, name)))
            return TN_OK;
        Onnx__Tensor *tensor = g_hash_table_lookup(scope->initializers, name);
        if (!tensor)
            continue;
        if (onnx_file_constant(scope->file, tensor, scope->graph, node, err) != TN_OK)
            return error_context(err, "tensor \"%s\"", name);
        g_hash_table_insert(scope->values, tensor->name, *node);
        return TN_OK;
    }
    error_format(err, "no input, initializer or earlier node gives the tensor \"%s\"", name);
    return error_hint(err, "check the name; onnx.checker finds nodes that are missing or out of order");
}

static Onnx__Graph *unpack_branch(const Onnx__Attribute *attribute, int depth) {
    if (!attribute->has_g || depth >= MOST_NESTING)
        return NULL;
    return onnx__graph__unpack(NULL, attribute->g.len, attribute->g.data);
}

/* A nested graph may read any value around it. */
static void need_reads(GHashTable *needed, const Onnx__Node *node, int depth) {
    for (size_t i = 0; i < node->n_input; i++)
        if (*node->input[i])
            g_hash_table_add(needed, g_strdup(node->input[i]));
    for (size_t a = 0; a < node->n_attribute; a++) {
        g_autoptr(Onnx__Graph) branch = unpack_branch(node->attribute[a], depth);
        for (size_t i = 0; branch && i < branch->n_node; i++)
            need_reads(needed, branch->node[i], depth + 1);
        for (size_t i = 0; branch && i < branch->n_output; i++)
            g_hash_table_add(needed, g_strdup(branch->output[i]->name));
    }
}

static bool is_needed(const Scope *scope, const Onnx__Node *node) {
    for (size_t i = 0; i < node->n_output; i++)
        if (g_hash_table_contains(scope->needed, node->output[i]))
            return true;
    return false;
}

static bool is_if(const Onnx__Node *node) {
    return onnx_domain_is_standard(node->domain) && strcmp(node->op_type, "If") == 0;
}

static tn_status check_operators(const Scope *scope, Error *err) {
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GString) names = g_string_new(NULL);
    const char *cut = NULL;
    for (size_t i = 0; i < scope->proto->n_node; i++) {
        const Onnx__Node *node = scope->proto->node[i];
        bool is_standard = onnx_domain_is_standard(node->domain);
        if (!is_needed(scope, node) || is_if(node) || (is_standard && operator_find(node->op_type)))
            continue;
        char *name = arena_printf(scope->graph->arena, "%s%s%s", is_standard ? "" : node->domain,
                                  is_standard ? "" : ".", node->op_type);
        if (names->len == 0 && node->n_input && !scope->outer)
            cut = node->input[0];
        if (g_hash_table_add(seen, name))
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", name);
    }
    if (g_hash_table_size(seen) == 0)
        return TN_OK;
    error_format(err, "unsupported operator%s: %s", g_hash_table_size(seen) > 1 ? "s" : "", names->str);
    if (cut)
        return error_hint(err, "compile the part before the first with --output %s, or export without them",
                          cut);
    return error_hint(err, "export the model without them");
}

/* Finds what the tensors with these names need, and whether we have its operators. */
static tn_status plan(Scope *scope, char *const names[], Error *err) {
    for (; *names; names++)
        g_hash_table_add(scope->needed, g_strdup(*names));
    for (size_t i = scope->proto->n_node; i-- > 0;)
        if (is_needed(scope, scope->proto->node[i]))
            need_reads(scope->needed, scope->proto->node[i], scope->depth);
    return check_operators(scope, err);
}

static char **output_names(Arena *arena, const Onnx__Graph *proto) {
    char **names = ARENA_NEW(arena, char *, proto->n_output + 1);
    for (size_t i = 0; i < proto->n_output; i++)
        names[i] = proto->output[i]->name;
    return names;
}

static tn_status import_nodes(Scope *scope, Error *err);

/* An If on a constant is its chosen branch. */
static tn_status import_if(Scope *scope, Op *op) {
    const Node *condition = op_input(op, 0);
    if (!condition || shape_elements(&condition->shape) != 1)
        return error_set(op->err, "its condition must be one value");
    TRY(op_require_constant(op, 0));
    const char *name = node_element(condition, 0).integer ? "then_branch" : "else_branch";
    const Onnx__Attribute *attribute = op_attribute(op, name, ATTRIBUTE_GRAPH);
    g_autoptr(Onnx__Graph) branch = attribute ? unpack_branch(attribute, scope->depth) : NULL;
    if (!branch || branch->n_output != (size_t)op->output_count)
        return error_set(op->err, "its %s is damaged, or nested more than %d deep", name, MOST_NESTING);
    g_auto(Scope) inner = scope_open(scope->file, scope->graph, branch, scope);
    char **names = output_names(op->arena, branch);
    TRY(plan(&inner, names, op->err));
    TRY(import_nodes(&inner, op->err));
    for (int i = 0; i < op->output_count; i++)
        TRY(look_up(&inner, names[i], &op->outputs[i], op->err));
    return TN_OK;
}

static tn_status import_node(Scope *scope, Op *op) {
    const Onnx__Node *node = op->proto;
    for (int i = 0; i < op->input_count; i++)
        if (*node->input[i])
            TRY(look_up(scope, node->input[i], &op->inputs[i], op->err));
    TRY(is_if(node) ? import_if(scope, op) : operator_build(operator_find(node->op_type), op));
    for (int i = 0; i < op->output_count; i++) {
        if (op->outputs[i])
            g_hash_table_insert(scope->values, node->output[i], op->outputs[i]);
        else if (g_hash_table_contains(scope->needed, node->output[i]))
            return error_set(op->err, "its output %d, \"%s\", is not supported", i, node->output[i]);
    }
    return TN_OK;
}

static tn_status blame(const Op *op, const char *name) {
    g_autoptr(GString) inputs = g_string_new(NULL);
    for (int i = 0; i < op->input_count; i++)
        if (op->inputs[i])
            g_string_append_printf(inputs, "%s%s%s", inputs->len ? ", " : " of ",
                                   dtype_info(op->inputs[i]->type)->name,
                                   shape_text(op->arena, &op->inputs[i]->shape));
    return error_context(op->err, "node \"%s\" (%s%.400s)", name, op->proto->op_type, inputs->str);
}

static tn_status import_nodes(Scope *scope, Error *err) {
    for (size_t i = 0; i < scope->proto->n_node; i++) {
        const Onnx__Node *node = scope->proto->node[i];
        if (!is_needed(scope, node))
            continue;
        const char *name = node->name && *node->name ? node->name : node->output[0];
        scope->graph->origin = arena_printf(scope->graph->arena, "%s", name);
        Op op = op_start(scope->graph, scope->file, node, err);
        if (import_node(scope, &op) != TN_OK)
            return blame(&op, name);
    }
    return TN_OK;
}

tn_status onnx_import(const OnnxFile *file, const ParsedBindings *bindings, Graph *graph, Error *err) {
    g_auto(Scope) scope = scope_open(file, graph, file->proto->graph, NULL);
    char **names = bindings->outputs ? bindings->outputs : output_names(graph->arena, scope.proto);
    if (!names[0]) {
        error_format(err, "the model has no outputs");
        return error_hint(err, "name some with --output");
    }
    TRY(plan(&scope, names, err));
    TRY(inputs_bind(scope.proto, bindings, graph, scope.values, err));
    TRY(import_nodes(&scope, err));
    for (; *names; names++) {
        Node *node = NULL;
        if (look_up(&scope, *names, &node, err) != TN_OK)
            return error_context(err, "%s", bindings->outputs ? "--output" : "output");
        graph_output(graph, *names, node);
    }
    return TN_OK;
}
