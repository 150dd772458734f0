#include "cli/shared/library_shapes.h"

#include <inttypes.h>
#include <string.h>

static bool parse_size(const char *text, int64_t *size) {
    return g_ascii_string_to_signed(text, 10, 0, SHAPE_MAX_ELEMENTS, size, NULL);
}

static bool parse_shape(const char *text, Shape *shape) {
    if (g_str_equal(text, "scalar"))
        return true;
    g_auto(GStrv) sizes = g_strsplit(text, "x", -1);
    for (; sizes[shape->rank]; shape->rank++)
        if (shape->rank == SHAPE_MAX_RANK || !parse_size(sizes[shape->rank], &shape->dims[shape->rank]))
            return false;
    return shape->rank > 0;
}

/* The value in NAME=VALUE, if it is for this name; otherwise null. */
static const char *value_for(const char *binding, const char *name) {
    const char *sign = strrchr(binding, '=');
    return sign && sign == binding + strlen(name) && g_str_has_prefix(binding, name) ? sign + 1 : NULL;
}

static tn_status read_shape(const Invocation *call, const char *binding, ShapeRequest *request, Error *err) {
    const NamedTensors *inputs = &call->declared;
    for (int i = 0; i < inputs->count; i++) {
        const char *text = value_for(binding, inputs->names[i]);
        if (!text)
            continue;
        Shape *shape = ARENA_NEW(call->arena, Shape, 1);
        if (!parse_shape(text, shape))
            return error_usage(err, "--shape %s: expected one size for each dimension, such as 1x3x48x320",
                               binding);
        if (request->shapes[i] && !shape_equal(request->shapes[i], shape))
            return error_usage(err, "--shape %s: that input already has the shape %s", binding,
                               shape_text(call->arena, request->shapes[i]));
        request->shapes[i] = shape;
        return TN_OK;
    }
    return error_usage(err, "--shape %s: expected NAME=SHAPE with the name of an input", binding);
}

static tn_status read_dimension(const tuned_open_note *open, const char *binding, ShapeRequest *request,
                                Error *err) {
    g_autoptr(GString) names = g_string_new(NULL);
    for (int s = 0; open && s < open->symbol_count; s++) {
        const char *text = value_for(binding, open->symbols[s].name);
        g_string_append_printf(names, "%s%s", s ? ", " : "", open->symbols[s].name);
        if (!text)
            continue;
        int64_t value;
        if (!parse_size(text, &value))
            return error_usage(err, "--dim %s: expected one whole number from 0 to %" PRId64, binding,
                               SHAPE_MAX_ELEMENTS);
        request->symbols[s] = value;
        return TN_OK;
    }
    return error_usage(err, "--dim %s: the library's open sizes are: %s", binding,
                       open ? names->str : "none");
}

/* A --config file may serve apply-best too, and then has ranges, and sizes that the library has fixed. */
tn_status library_shapes_read(const Invocation *call, ShapeRequest *request, Error *err) {
    const tuned_open_note *open = library_open_note(call->library);
    int symbol_count = open ? open->symbol_count : 0;
    *request = (ShapeRequest){ARENA_NEW(call->arena, const Shape *, call->declared.count),
                              ARENA_NEW(call->arena, int64_t, symbol_count)};
    for (int i = 0; i < call->declared.count; i++)
        request->shapes[i] = call->is_given[i] ? &call->given[i].shape : NULL;
    for (int s = 0; s < symbol_count; s++)
        request->symbols[s] = -1;

    bool is_lenient = call->is_lenient || call->shared.config;
    if (is_lenient && !open)
        return TN_OK;
    for (char **binding = call->shared.bindings.shapes; binding && *binding; binding++)
        if (read_shape(call, *binding, request, err) != TN_OK && !is_lenient)
            return TN_USAGE;
    for (char **binding = call->shared.bindings.dims; binding && *binding; binding++)
        if (read_dimension(open, *binding, request, err) != TN_OK && !is_lenient)
            return TN_USAGE;
    *err = (Error){0};
    return TN_OK;
}

static tn_status settle_symbols(const Invocation *call, const ShapeRequest *request, int64_t values[],
                                Error *err) {
    const tuned_open_note *open = library_open_note(call->library);
    for (int s = 0; s < open->symbol_count; s++)
        values[s] = -1;
    library_find_symbols(call->library, request->shapes, values);

    for (int s = 0; s < open->symbol_count; s++) {
        int64_t asked = request->symbols[s];
        if (asked >= 0 && values[s] >= 0 && values[s] != asked)
            return error_usage(err, "--dim %s=%" PRId64 ": the inputs' shapes make it %" PRId64,
                               open->symbols[s].name, asked, values[s]);
        if (values[s] < 0)
            values[s] = asked >= 0 ? asked : open->symbols[s].typical;
    }
    return TN_OK;
}

tn_status library_shapes_set(const Invocation *call, const ShapeRequest *request, Error *err) {
    const tuned_open_note *open = library_open_note(call->library);
    int64_t *symbols = ARENA_NEW(call->arena, int64_t, open->symbol_count),
            *sizes = ARENA_NEW(call->arena, int64_t, open->size_count);
    TRY(settle_symbols(call, request, symbols, err));
    open->evaluate(symbols, sizes);

    Shape *shapes = ARENA_NEW(call->arena, Shape, call->declared.count);
    const tuned_dimension_note *note = open->dimensions;
    for (int i = 0; i < call->declared.count; i++) {
        shapes[i].rank = call->declared.tensors[i].shape.rank;
        for (int d = 0; d < shapes[i].rank; d++)
            shapes[i].dims[d] = sizes[note++->size];
        if (request->shapes[i])
            shapes[i] = *request->shapes[i];
    }
    if (library_set_shapes(call->library, shapes, err) == TN_OK)
        return TN_OK;
    return error_hint(err, "other shapes; the library's header lists its sizes and their conditions");
}

const char *library_shapes_text(const Invocation *call) {
    const tuned_open_note *open = library_open_note(call->library);
    g_autoptr(GString) text = g_string_new(NULL);
    for (int s = 0; s < open->symbol_count; s++)
        g_string_append_printf(text, "%s%s=%" PRId64, s ? "," : "", open->symbols[s].name,
                               library_symbols(call->library)[s]);
    return arena_printf(call->arena, "%s", text->str);
}

void library_shapes_add_json(const Invocation *call, cJSON *object) {
    const tuned_open_note *open = library_open_note(call->library);
    cJSON *sizes = cJSON_AddObjectToObject(object, "sizes");
    for (int s = 0; open && s < open->symbol_count; s++)
        cJSON_AddNumberToObject(sizes, open->symbols[s].name, (double)library_symbols(call->library)[s]);
}
