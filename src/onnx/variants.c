#include "onnx/variants.h"

#include "onnx/inputs.h"

enum { MAX_VARIANTS = 256 };

static const Onnx__Value *find_input(const OnnxFile *file, const char *name) {
    const Onnx__Graph *graph = file->proto->graph;
    for (size_t i = 0; i < graph->n_input; i++)
        if (g_str_equal(graph->input[i]->name, name))
            return graph->input[i];
    return NULL;
}

/* "" if it has none. */
static const char *dimension_name(const OnnxFile *file, const char *input, int d) {
    const Onnx__Value *value = find_input(file, input);
    const Onnx__Shape *shape =
        value && value->type && value->type->tensor_type ? value->type->tensor_type->shape : NULL;
    return shape && (size_t)d < shape->n_dim ? shape->dim[d]->dim_param : "";
}

static tn_status refuse_text(const char *text, Error *err) {
    error_format(err, "cannot understand --variant %s", text);
    error_format_hint(err, "--variant x=1x3x48x160, or --variant batch=1,seq=64");
    return TN_USAGE;
}

/* A name that is not an input's is a dimension's. */
static tn_status parse_variant(Arena *arena, const OnnxFile *file, const char *text, ParsedBindings *own,
                               Error *err) {
    BindingList all;
    if (!bindings_parse_set(arena, text, &all))
        return refuse_text(text, err);

    g_autoptr(GPtrArray) shapes = g_ptr_array_new_null_terminated(0, NULL, TRUE);
    g_autoptr(GPtrArray) dims = g_ptr_array_new_null_terminated(0, NULL, TRUE);
    for (const Binding *binding = all.items; binding < all.items + all.count; binding++)
        g_ptr_array_add(find_input(file, binding->name) || binding->shape.rank != 1 ? shapes : dims,
                        arena_printf(arena, "%s=%s", binding->name, binding->text));
    if (bindings_parse(arena, &(Bindings){.shapes = (char **)shapes->pdata, .dims = (char **)dims->pdata},
                       own, err) == TN_OK)
        return TN_OK;
    error_prefix(err, "--variant %s", text);
    return TN_USAGE;
}

/* The size that a variant gives a named dimension, by its name or by a shape; or -1. */
static int64_t size_in(const OnnxFile *file, const ParsedBindings *own, const char *name) {
    const Binding *dim = bindings_find(&own->dims, name);
    if (dim)
        return dim->shape.dims[0];
    for (const Binding *input = own->shapes.items; *name && input < own->shapes.items + own->shapes.count;
         input++)
        for (int d = 0; d < input->shape.rank; d++)
            if (g_str_equal(dimension_name(file, input->name, d), name))
                return input->shape.dims[d];
    return -1;
}

/* A shared binding follows the variant in each named dimension that the variant sets. */
static Binding follow(Arena *arena, const OnnxFile *file, const ParsedBindings *own, Binding shared,
                      bool is_shape) {
    shared.text = shared.shape.rank ? "" : "scalar";
    for (int d = 0; d < shared.shape.rank; d++) {
        int64_t size = size_in(file, own, is_shape ? dimension_name(file, shared.name, d) : shared.name);
        if (size >= 0)
            shared.shape.dims[d] = shared.max.dims[d] = size;
        shared.text =
            arena_printf(arena, "%s%s%" G_GINT64_FORMAT, shared.text, d ? "x" : "", shared.shape.dims[d]);
    }
    return shared;
}

static BindingList overlay(Arena *arena, const OnnxFile *file, const BindingList *shared,
                           const ParsedBindings *own, bool is_shape) {
    const BindingList *given = is_shape ? &own->shapes : &own->dims;
    BindingList list = {ARENA_NEW(arena, Binding, shared->count + given->count), 0};
    for (int i = 0; i < given->count; i++)
        list.items[list.count++] = given->items[i];
    for (int i = 0; i < shared->count; i++)
        if (!bindings_find(given, shared->items[i].name))
            list.items[list.count++] = follow(arena, file, own, shared->items[i], is_shape);
    return list;
}

static bool leaves_sizes_open(const OnnxFile *file, const ParsedBindings *bindings) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GArray) inputs = inputs_new();
    g_auto(ImportDiagnostics) diagnostics = diagnostics_start(arena, false);
    if (inputs_bind(arena, file->proto->graph, bindings, inputs, &diagnostics, &(Error){0}) != TN_OK)
        return false; /* they are wrong, which the import will say */
    for (guint i = 0; i < inputs->len; i++)
        if (input_is_open(&g_array_index(inputs, Input, i)))
            return true;
    return false;
}

tn_status variants_list(Arena *arena, const OnnxFile *file, const ParsedBindings *shared, char **texts,
                        ParsedBindings **variants, int *count, Error *err) {
    int given = texts ? (int)g_strv_length(texts) : 0;
    if (given > MAX_VARIANTS)
        return error_usage(err, "--variant is given %d times, and a library holds at most %d", given,
                           MAX_VARIANTS);
    ParsedBindings *list = ARENA_NEW(arena, ParsedBindings, given + 1);
    list[0] = *shared;
    for (int v = 1; v <= given; v++) {
        ParsedBindings own = {0};
        TRY(parse_variant(arena, file, texts[v - 1], &own, err));
        list[v] = *shared;
        list[v].is_variant = true;
        list[v].shapes = overlay(arena, file, &shared->shapes, &own, true);
        list[v].dims = overlay(arena, file, &shared->dims, &own, false);
    }
    bool stands_alone = !given || !leaves_sizes_open(file, shared);
    *variants = list + !stands_alone;
    *count = given + stands_alone;
    return TN_OK;
}
