#include "onnx/format/functions.h"

static const char *plain_domain(const char *domain) {
    return onnx_domain_is_standard(domain) ? "" : domain;
}

static guint hash_function(const void *key) {
    const Onnx__Function *function = key;
    return g_str_hash(function->name) ^ (31 * g_str_hash(function->overload)) ^
           (961 * g_str_hash(plain_domain(function->domain)));
}

static gboolean functions_equal(const void *left, const void *right) {
    const Onnx__Function *a = left, *b = right;
    return g_str_equal(a->name, b->name) && g_str_equal(a->overload, b->overload) &&
           g_str_equal(plain_domain(a->domain), plain_domain(b->domain));
}

tn_status functions_index(const Onnx__Model *model, GHashTable **functions, Error *err) {
    *functions = g_hash_table_new(hash_function, functions_equal);
    for (size_t i = 0; i < model->n_functions; i++)
        if (!g_hash_table_add(*functions, model->functions[i]))
            return error_set(err, "the function \"%s\" is defined twice", model->functions[i]->name);
    return TN_OK;
}

const Onnx__Function *functions_find(GHashTable *functions, const Onnx__Node *node) {
    Onnx__Function wanted = {.name = node->op_type, .domain = node->domain, .overload = node->overload};
    return g_hash_table_lookup(functions, &wanted);
}

Onnx__Graph function_body(const Onnx__Function *function) {
    return (Onnx__Graph){.n_node = function->n_node, .node = function->node};
}

static bool is_reference(const Onnx__Attribute *attribute) {
    return attribute->ref_attr_name && *attribute->ref_attr_name;
}

static const Onnx__Attribute *find(Onnx__Attribute *const attributes[], size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (g_strcmp0(attributes[i]->name, name) == 0)
            return attributes[i];
    return NULL;
}

/* `*value` is null if the attribute is left out. */
static tn_status resolve_attribute(Arena *arena, const FunctionCall *call, const Onnx__Attribute *reference,
                                   Onnx__Attribute **value, Error *err) {
    const char *name = reference->ref_attr_name;
    if (!call)
        return error_set(err, "it refers to the attribute \"%s\", and is in no function", name);
    const Onnx__Attribute *given = find(call->node->attribute, call->node->n_attribute, name);
    if (!given)
        given = find(call->function->attribute_proto, call->function->n_attribute_proto, name);
    *value = NULL;
    if (!given)
        return TN_OK;
    if (given->has_g || is_reference(given))
        return error_set(
            err, "the function's attribute \"%s\" is a graph or a reference, which is not supported", name);
    *value = arena_copy(arena, given, sizeof *given);
    (*value)->name = reference->name;
    return TN_OK;
}

tn_status function_resolve(Arena *arena, const FunctionCall *call, const Onnx__Node *node,
                           const Onnx__Node **resolved, Error *err) {
    bool refers = false;
    for (size_t i = 0; i < node->n_attribute; i++)
        refers |= is_reference(node->attribute[i]);
    *resolved = node;
    if (!refers)
        return TN_OK;

    Onnx__Node *copy = arena_copy(arena, node, sizeof *node);
    copy->attribute = ARENA_NEW(arena, Onnx__Attribute *, node->n_attribute);
    copy->n_attribute = 0;
    for (size_t i = 0; i < node->n_attribute; i++) {
        Onnx__Attribute *value = node->attribute[i];
        if (is_reference(value))
            TRY(resolve_attribute(arena, call, node->attribute[i], &value, err));
        if (value)
            copy->attribute[copy->n_attribute++] = value;
    }
    *resolved = copy;
    return TN_OK;
}
