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

/* Options that may serve apply-best too can hold ranges, and names that the library has no longer. */
static bool shares_options(const Invocation *call) {
    return call->is_lenient || call->shared.config;
}

static bool is_range(const char *text) {
    return strstr(text, "..") != NULL;
}

static void append_binding(char **list, char *binding) {
    list[g_strv_length(list)] = binding;
}

static tn_status read_shape(const Invocation *call, char *binding, ShapeRequest *request, Error *err) {
    const NamedTensors *inputs = &call->declared;
    for (int i = 0; i < inputs->count; i++) {
        const char *text = value_for(binding, inputs->names[i]);
        if (!text)
            continue;
        if (shares_options(call) && is_range(text))
            return TN_OK;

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

    if (!shares_options(call))
        return error_usage(err, "--shape %s: expected NAME=SHAPE with the name of an input", binding);
    append_binding(request->unused.shapes, binding);
    return TN_OK;
}

/* The symbols come before the aliases. The name is null after the last. */
static tuned_alias_note named_size(const tuned_open_note *open, int number) {
    if (!open)
        return (tuned_alias_note){0};
    if (number >= open->symbol_count)
        return open->aliases[number - open->symbol_count];
    return (tuned_alias_note){open->symbols[number].name, {.size = -1, .symbol = number, .factor = 1}};
}

static tn_status read_dimension(const Invocation *call, char *binding, ShapeRequest *request, Error *err) {
    const tuned_open_note *open = library_open_note(call->library);
    g_autoptr(GString) names = g_string_new(NULL);
    for (int n = 0; named_size(open, n).name; n++) {
        const char *name = named_size(open, n).name, *text = value_for(binding, name);
        g_string_append_printf(names, "%s%s", n ? ", " : "", name);
        if (!text)
            continue;
        if (shares_options(call) && is_range(text))
            return TN_OK;

        int64_t value;
        if (!parse_size(text, &value))
            return error_usage(err, "--dim %s: expected one whole number from 0 to %" PRId64, binding,
                               SHAPE_MAX_ELEMENTS);
        if (request->named_sizes[n] >= 0 && request->named_sizes[n] != value)
            return error_usage(err, "--dim %s: that dimension is already %" PRId64, binding,
                               request->named_sizes[n]);
        request->named_sizes[n] = value;
        return TN_OK;
    }

    if (!shares_options(call))
        return error_usage(err, "--dim %s: the library's open sizes are: %s", binding,
                           open ? names->str : "none");
    append_binding(request->unused.dims, binding);
    return TN_OK;
}

static char **room_for(Arena *arena, char **list) {
    return ARENA_NEW(arena, char *, (list ? g_strv_length(list) : 0) + 1);
}

tn_status library_shapes_read(const Invocation *call, ShapeRequest *request, Error *err) {
    const tuned_open_note *open = library_open_note(call->library);
    const Bindings *given = &call->shared.bindings;
    int name_count = 0;
    while (named_size(open, name_count).name)
        name_count++;

    *request = (ShapeRequest){
        ARENA_NEW(call->arena, const Shape *, call->declared.count),
        ARENA_NEW(call->arena, int64_t, name_count),
        {.shapes = room_for(call->arena, given->shapes), .dims = room_for(call->arena, given->dims)}};
    for (int i = 0; i < call->declared.count; i++)
        request->shapes[i] = call->is_given[i] ? &call->given[i].shape : NULL;
    for (int n = 0; n < name_count; n++)
        request->named_sizes[n] = -1;
    if (shares_options(call) && !open)
        return TN_OK;

    for (char **binding = given->shapes; binding && *binding; binding++)
        TRY(read_shape(call, *binding, request, err));
    for (char **binding = given->dims; binding && *binding; binding++)
        TRY(read_dimension(call, *binding, request, err));
    return TN_OK;
}

static void settle_symbols(const Invocation *call, const ShapeRequest *request, int64_t values[]) {
    const tuned_open_note *open = library_open_note(call->library);
    for (int s = 0; s < open->symbol_count; s++)
        values[s] = -1;
    library_find_symbols(call->library, request->shapes, values);

    for (int n = 0; named_size(open, n).name; n++) {
        tuned_dimension_note note = named_size(open, n).dimension;
        if (request->named_sizes[n] >= 0 && note.symbol >= 0 && values[note.symbol] < 0)
            values[note.symbol] = MAX((request->named_sizes[n] - note.offset) / note.factor, 0);
    }
    for (int s = 0; s < open->symbol_count; s++)
        values[s] = values[s] < 0 ? open->symbols[s].typical : values[s];
}

static tn_status check_named_sizes(const tuned_open_note *open, const ShapeRequest *request,
                                   const int64_t symbols[], const int64_t sizes[], Error *err) {
    for (int n = 0; named_size(open, n).name; n++) {
        int64_t asked = request->named_sizes[n],
                value = n < open->symbol_count ? symbols[n] : sizes[named_size(open, n).dimension.size];
        if (asked >= 0 && asked != value)
            return error_usage(err, "--dim %s=%" PRId64 ": the other sizes and shapes make it %" PRId64,
                               named_size(open, n).name, asked, value);
    }
    return TN_OK;
}

tn_status library_shapes_set(const Invocation *call, const ShapeRequest *request, Error *err) {
    const tuned_open_note *open = library_open_note(call->library);
    int64_t *symbols = ARENA_NEW(call->arena, int64_t, open->symbol_count),
            *sizes = ARENA_NEW(call->arena, int64_t, open->size_count);
    settle_symbols(call, request, symbols);
    open->evaluate(symbols, sizes);
    TRY(check_named_sizes(open, request, symbols, sizes, err));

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
