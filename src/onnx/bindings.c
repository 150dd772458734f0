#include "onnx/bindings.h"

#include "tensor/tensor.h"

#include <string.h>

typedef enum {
    VALUE_SHAPE,
    VALUE_NUMBER,
    VALUE_FILE,
    VALUE_DEFINITION,
    VALUE_FUNCTION,
    VALUE_OUTPUT
} ValueKind;

static const struct {
    const char *option, *example;
} FORMS[] = {
    [VALUE_SHAPE] = {"--shape", "x=1x3x48x320, or x=1x3x48x16..2048"},
    [VALUE_NUMBER] = {"--dim", "batch=1, or seq=1..512"},
    [VALUE_FILE] = {"--const", "x=values.npy, or rate=16000"},
    [VALUE_DEFINITION] = {"--define", "com.example.Mish=mish.te"},
    [VALUE_FUNCTION] = {"--call", "com.example.Mish=my_mish"},
    [VALUE_OUTPUT] = {"--state", "h=h_next, or 'past_key_values.*=present.*'"},
};

static bool parse_length(const char *text, int64_t *length) {
    guint64 number = 0;
    bool is_number = g_ascii_string_to_unsigned(text, 10, 0, SHAPE_MAX_ELEMENTS, &number, NULL);
    *length = (int64_t)number;
    return is_number;
}

/* "8", "1..512", "16.." or "..512". */
static bool parse_range(const char *text, int64_t *min, int64_t *max) {
    const char *dots = strstr(text, "..");
    if (!dots)
        return parse_length(text, min) && parse_length(text, max);
    g_autofree char *first = g_strndup(text, (size_t)(dots - text));
    *min = 0;
    *max = SHAPE_MAX_ELEMENTS;
    return (!*first || parse_length(first, min)) && (!dots[2] || parse_length(dots + 2, max)) && *min <= *max;
}

static bool parse_shape(Binding *binding) {
    if (g_str_equal(binding->text, "scalar"))
        return true;
    g_auto(GStrv) parts = g_strsplit(binding->text, "x", -1);
    for (int d = 0; parts[d]; d++) {
        if (d == SHAPE_MAX_RANK || !parse_range(parts[d], &binding->shape.dims[d], &binding->max.dims[d]))
            return false;
        binding->shape.rank = binding->max.rank = d + 1;
    }
    return true;
}

/* A name may hold "=" and a number may not. A path may too, which bindings_match_constants settles. */
static bool parse_binding(Arena *arena, const char *text, ValueKind kind, Binding *binding) {
    const char *equals = kind >= VALUE_FILE && *text ? strchr(text + 1, '=') : strrchr(text, '=');
    if (!equals || equals == text || !equals[1])
        return false;
    binding->name = arena_printf(arena, "%.*s", (int)(equals - text), text);
    binding->text = equals + 1;
    return kind >= VALUE_FILE || (parse_shape(binding) && (kind == VALUE_SHAPE || binding->shape.rank == 1));
}

static tn_status check_distinct(const BindingList *list, const char *option, Error *err) {
    for (const Binding *binding = list->items; binding && binding < list->items + list->count; binding++)
        if (strcmp(bindings_find(list, binding->name)->text, binding->text) != 0)
            return error_usage(err, "%s gives \"%s\" two values", option, binding->name);
    return TN_OK;
}

static tn_status parse_list(Arena *arena, char **texts, ValueKind kind, BindingList *list, Error *err) {
    *list = (BindingList){.items = ARENA_NEW(arena, Binding, texts ? g_strv_length(texts) : 0)};
    for (; texts && *texts; texts++) {
        Binding *binding = &list->items[list->count];
        if (!parse_binding(arena, *texts, kind, binding)) {
            error_format(err, "cannot understand %s %s", FORMS[kind].option, *texts);
            error_format_hint(err, "%s %s", FORMS[kind].option, FORMS[kind].example);
            return TN_USAGE;
        }
        list->count++;
    }
    return kind == VALUE_FILE ? TN_OK : check_distinct(list, FORMS[kind].option, err);
}

static tn_status parse_states(Arena *arena, const Bindings *bindings, ParsedBindings *parsed, Error *err) {
    const char *type = bindings->state_type ? bindings->state_type : "f32";
    parsed->state_type = g_str_equal(type, "f16")    ? DTYPE_F16
                         : g_str_equal(type, "bf16") ? DTYPE_BF16
                                                     : DTYPE_F32;
    if (!g_str_equal(type, dtype_info(parsed->state_type)->name))
        return error_usage(err, "--state-type takes f32, f16 or bf16, not \"%s\"", type);

    TRY(parse_list(arena, bindings->states, VALUE_OUTPUT, &parsed->states, err));
    if (parsed->states.count == 0 && parsed->state_type != DTYPE_F32)
        return error_usage(err, "--state-type needs --state");
    if (parsed->states.count > 0 && bindings->variants && bindings->variants[0])
        return error_usage(err, "--state does not go with --variant; leave those sizes open instead");
    return TN_OK;
}

tn_status bindings_parse(Arena *arena, const Bindings *bindings, ParsedBindings *parsed, Error *err) {
    parsed->outputs = bindings->outputs && bindings->outputs[0] ? bindings->outputs : NULL;
    parsed->typical = bindings->typical && bindings->typical[0] ? bindings->typical : NULL;
    parsed->starts = bindings->starts && bindings->starts[0] ? bindings->starts : NULL;
    parsed->last = bindings->last && bindings->last[0] ? bindings->last : NULL;
    parsed->is_variant = false;
    TRY(parse_states(arena, bindings, parsed, err));
    TRY(parse_list(arena, bindings->definitions, VALUE_DEFINITION, &parsed->definitions, err));
    TRY(parse_list(arena, bindings->calls, VALUE_FUNCTION, &parsed->calls, err));
    TRY(parse_list(arena, bindings->shapes, VALUE_SHAPE, &parsed->shapes, err));
    TRY(parse_list(arena, bindings->dims, VALUE_NUMBER, &parsed->dims, err));
    return parse_list(arena, bindings->constants, VALUE_FILE, &parsed->constants, err);
}

/* A name may hold a comma, so only one that follows a value ends a binding. */
bool bindings_parse_set(Arena *arena, const char *text, BindingList *list) {
    g_autoptr(GRegex) regex =
        g_regex_new("\\G *(.+?=(?:[0-9x]+|scalar))(,|\\z)", G_REGEX_RAW | G_REGEX_DOTALL, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autoptr(GArray) items = g_array_new(false, false, sizeof(Binding));
    int end = 0;
    for (g_regex_match(regex, text, 0, &match); g_match_info_matches(match); g_match_info_next(match, NULL)) {
        g_autofree char *own = g_match_info_fetch(match, 1);
        Binding binding = {0};
        if (!parse_binding(arena, arena_printf(arena, "%s", own), VALUE_SHAPE, &binding))
            return false;
        g_array_append_val(items, binding);
        g_match_info_fetch_pos(match, 0, NULL, &end);
    }
    *list = (BindingList){arena_copy(arena, items->data, items->len * sizeof(Binding)), (int)items->len};
    return end && !text[end] && text[end - 1] != ',';
}

Size binding_size(const Binding *binding, int d, const char *name) {
    return size_of_symbol(
        (SizeSymbol){name, binding->shape.dims[d], binding->max.dims[d], SIZE_USUAL_VALUE, 0});
}

const Binding *bindings_find(const BindingList *list, const char *name) {
    for (int i = 0; i < list->count; i++)
        if (strcmp(list->items[i].name, name) == 0)
            return &list->items[i];
    return NULL;
}

tn_status bindings_check_names(const BindingList *list, const char *option, const char *things,
                               GPtrArray *known, Error *err) {
    for (int i = 0; i < list->count; i++) {
        if (g_ptr_array_find_with_equal_func(known, list->items[i].name, g_str_equal, NULL))
            continue;
        error_format(err, "%s names \"%s\", which is not among the model's %s", option, list->items[i].name,
                     things);
        if (known->len == 0)
            return error_hint(err, "leave %s out; the model has no %s", option, things);
        g_autoptr(GString) names = g_string_new(NULL);
        for (guint k = 0; k < known->len; k++)
            g_string_append_printf(names, "%s\"%s\"", k ? ", " : "", (const char *)known->pdata[k]);
        return error_hint(err, "one of %s", names->str);
    }
    return TN_OK;
}

tn_status bindings_match_constants(Arena *arena, const BindingList *given, GPtrArray *known,
                                   BindingList *matched, Error *err) {
    *matched =
        (BindingList){arena_copy(arena, given->items, (size_t)given->count * sizeof(Binding)), given->count};
    for (Binding *binding = matched->items; binding < matched->items + matched->count; binding++) {
        const char *whole = arena_printf(arena, "%s=%s", binding->name, binding->text);
        for (guint k = 0; k < known->len; k++) {
            const char *name = known->pdata[k];
            size_t length = strlen(name);
            if (length > strlen(binding->name) && g_str_has_prefix(whole, name) && whole[length] == '=')
                *binding = (Binding){.name = name, .text = whole + length + 1};
        }
    }
    return check_distinct(matched, "--const", err);
}

static bool is_number(const char *text) {
    return g_regex_match_simple("\\A(true|false|[-+]?(inf|nan|(\\d+\\.?\\d*|\\.\\d+)(e[-+]?\\d+)?))\\z", text,
                                G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

/* False unless the type can hold it; a float may be rounded. */
static bool store_number(const char *text, DType type, void *value) {
    bool is_true = g_ascii_strcasecmp(text, "true") == 0,
         is_truth = is_true || g_ascii_strcasecmp(text, "false") == 0;
    Scalar number = {.integer = is_true};
    if (dtype_info(type)->is_float)
        number.real = g_ascii_strtod(text, NULL);
    else if (!is_truth &&
             !(type == DTYPE_U64
                   ? g_ascii_string_to_unsigned(text, 10, 0, UINT64_MAX, (guint64 *)&number.integer, NULL)
                   : g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, &number.integer, NULL)))
        return false;
    dtype_store(type, value, 0, number);
    return is_truth ? type == DTYPE_BOOL
                    : dtype_info(type)->is_float || dtype_load(type, value, 0).integer == number.integer;
}

static tn_status read_number(const Binding *binding, DType type, int rank, Shape *shape, GBytes **values,
                             Error *err) {
    uint64_t bits = 0;
    if (!store_number(binding->text, type, &bits)) {
        error_format(err, "--const %s: %s is no value of the type %s", binding->name, binding->text,
                     dtype_info(type)->name);
        return error_hint(err, "another number, or ./%s for a file of that name", binding->text);
    }
    *shape = (Shape){.rank = rank};
    for (int d = 0; d < rank; d++)
        shape->dims[d] = 1;
    *values = g_bytes_new(&bits, (size_t)dtype_info(type)->bytes);
    return TN_OK;
}

tn_status bindings_read_constant(const Binding *binding, DType type, int rank, Shape *shape, GBytes **values,
                                 Error *err) {
    if (is_number(binding->text))
        return read_number(binding, type, rank, shape, values, err);

    g_autoptr(Arena) arena = arena_new();
    Tensor tensor;
    if (tensor_read(arena, binding->text, &tensor, err) != TN_OK)
        return error_context(err, "--const %s", binding->name);
    if (tensor.type != type) {
        error_format(err, "--const %s: %s holds %s, and the model wants %s", binding->name, binding->text,
                     dtype_info(tensor.type)->name, dtype_info(type)->name);
        return error_hint(err, "convert the array with astype before you save it");
    }
    *shape = tensor.shape;
    *values = g_bytes_new_with_free_func(tensor.data, shape_bytes(shape, type), (GDestroyNotify)arena_free,
                                         g_steal_pointer(&arena));
    return TN_OK;
}
