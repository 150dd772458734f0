/* A dimension is fixed, named, or just open. A --shape or a --const also binds the names in its input's
 * shape, for the other inputs. The file's shapes of anything but inputs are ignored: they go stale. */
#include "onnx/inputs.h"

#include "base/text.h"
#include "onnx/format/dimension.h"
#include "tensor/proto.h"

#include <inttypes.h>
#include <string.h>

/* The sizes that `tuned info` assumes for unbound dimensions: a batch of one, and other sizes that can be
 * halved a few times. */
enum { ASSUMED_BATCH = 1, ASSUMED_LENGTH = 64 };
/* More open inputs than this would push the hint out of a message. */
enum { MAX_LISTED = 6 };

static void input_clear(void *input) {
    g_clear_pointer(&((Input *)input)->values, g_bytes_unref);
    g_slist_free(((Input *)input)->options);
}

static const char *dimension_name(const Input *input, int d) {
    return input->declared ? dimension_label(input->declared->dim[d]) : NULL;
}

static tn_status describe(const Onnx__Value *value, Input *input, Error *err) {
    const Onnx__TensorType *type = value->type ? value->type->tensor_type : NULL;
    if (!type)
        return error_set(err, "it is not a dense tensor; sequences, maps and optionals are out of scope");
    TRY(tensor_proto_type(type->elem_type, &input->type, err));
    if (type->shape && type->shape->n_dim > SHAPE_MAX_RANK)
        return error_set(err, "rank %zu is above the limit of %d", type->shape->n_dim, SHAPE_MAX_RANK);
    input->declared = type->shape;
    for (size_t d = 0; type->shape && d < type->shape->n_dim; d++) {
        const Onnx__Dimension *dim = type->shape->dim[d];
        input->shape.dims[input->shape.rank++] = dim->has_dim_value ? MAX(dim->dim_value, -1) : -1;
    }
    return TN_OK;
}

static tn_status bind_shape(Arena *arena, Input *input, const Shape *shape, const char *option,
                            const BindingList *dims, Error *err) {
    bool fits = (!input->declared && !input->is_bound) || shape->rank == input->shape.rank;
    for (int d = 0; fits && d < input->shape.rank; d++)
        fits = input->shape.dims[d] < 0 || input->shape.dims[d] == shape->dims[d];
    if (!fits) {
        error_format(err, "%s gives input \"%s\" the shape %s, and the model has %s", option, input->name,
                     shape_text(arena, shape), shape_text(arena, &input->shape));
        return error_hint(err, "keep the rank and the fixed sizes, or export the model with those dynamic");
    }

    for (int d = 0; d < shape->rank; d++) {
        const Binding *dim = dimension_name(input, d) ? bindings_find(dims, dimension_name(input, d)) : NULL;
        if (dim && dim->shape.dims[0] != shape->dims[d])
            return error_set(err,
                             "%s makes dimension \"%s\" of input \"%s\" %" PRId64 ", and --dim makes it %s",
                             option, dim->name, input->name, shape->dims[d], dim->text);
    }

    input->shape = *shape;
    input->is_bound = true;
    return TN_OK;
}

static const char *option_text(Arena *arena, const char *option, const Binding *binding) {
    return arena_printf(arena, "%s %s=%s", option, text_shell_quote(arena, binding->name), binding->text);
}

static void note_option(Input *input, const char *option) {
    if (!g_slist_find(input->options, option))
        input->options = g_slist_append(input->options, (void *)option);
}

/* The named dimensions. */
typedef struct {
    int64_t length;
    const char *option; /* null if it is assumed */
} Length;

static void define(Arena *arena, GHashTable *lengths, const char *name, Length length) {
    if (name && !g_hash_table_contains(lengths, name))
        g_hash_table_insert(lengths, (void *)name, arena_copy(arena, &length, sizeof length));
}

static tn_status bind_whole(Arena *arena, Input *input, const ParsedBindings *bindings, GHashTable *lengths,
                            Error *err) {
    const Binding *shape = bindings_find(&bindings->shapes, input->name);
    const Binding *constant = bindings_find(&bindings->constants, input->name);
    if (shape) {
        TRY(bind_shape(arena, input, &shape->shape, "--shape", &bindings->dims, err));
        note_option(input, option_text(arena, "--shape", shape));
    }
    if (constant) {
        Shape held;
        TRY(bindings_read_constant(constant, input->type, &held, &input->values, err));
        TRY(bind_shape(arena, input, &held, "--const", &bindings->dims, err));
        note_option(input, option_text(arena, "--const", constant));
    }
    for (int d = 0; input->options && d < input->shape.rank; d++)
        define(arena, lengths, dimension_name(input, d),
               (Length){input->shape.dims[d], input->options->data});
    return TN_OK;
}

typedef struct {
    GHashTable *lengths;
    Input *input;
} Lookup;

static int64_t look_up_length(const char *name, void *context) {
    const Lookup *lookup = context;
    const Length *length = g_hash_table_lookup(lookup->lengths, name);
    if (length && length->option)
        note_option(lookup->input, length->option);
    return length ? length->length : -1;
}

static void bind_names(GHashTable *lengths, Input *input) {
    bool is_bound = input->declared || input->is_bound;
    for (int d = 0; d < input->shape.rank; d++) {
        if (input->shape.dims[d] < 0 && dimension_name(input, d))
            input->shape.dims[d] =
                dimension_evaluate(dimension_name(input, d), look_up_length, &(Lookup){lengths, input});
        is_bound &= input->shape.dims[d] >= 0;
    }
    input->is_bound = is_bound;
}

static void assume_sizes(Arena *arena, GHashTable *lengths, Input *input) {
    for (int d = 0; d < input->shape.rank; d++) {
        if (input->shape.dims[d] >= 0)
            continue;
        Length assumed = {d == 0 ? ASSUMED_BATCH : ASSUMED_LENGTH, NULL};
        const char *label = dimension_name(input, d);
        for (const char *const *name = dimension_names(arena, label); *name; name++)
            define(arena, lengths, *name, assumed);
        int64_t length = label ? dimension_evaluate(label, look_up_length, &(Lookup){lengths, input}) : -1;
        input->shape.dims[d] = length < 0 ? assumed.length : length;
    }
    input->is_assumed = true;
    note_option(input, arena_printf(arena, "input \"%s\" assumed to be %s", input->name,
                                    shape_text(arena, &input->shape)));
}

static void suggest_shape(Arena *arena, const Input *input, GString *hint) {
    g_string_append_printf(hint, "--shape %s=%s", text_shell_quote(arena, input->name),
                           input->declared ? "" : "NxN");
    for (int d = 0; d < input->shape.rank; d++) {
        g_string_append(hint, d ? "x" : "");
        if (input->shape.dims[d] < 0)
            g_string_append_c(hint, 'N');
        else
            g_string_append_printf(hint, "%" PRId64, input->shape.dims[d]);
    }
    g_string_append_c(hint, ' ');
}

/* Returns whether those names would fix all that is open. */
static bool suggest_dims(Arena *arena, const Input *input, GHashTable *lengths, GHashTable *suggested,
                         GString *hint) {
    bool is_enough = input->declared != NULL;
    for (int d = 0; d < input->shape.rank; d++) {
        if (input->shape.dims[d] >= 0)
            continue;
        bool has_open_name = false;
        for (const char *const *name = dimension_names(arena, dimension_name(input, d)); *name; name++) {
            if (g_hash_table_contains(lengths, *name))
                continue;
            has_open_name = true;
            if (g_hash_table_add(suggested, (void *)*name))
                g_string_append_printf(hint, "--dim %s=N ", text_shell_quote(arena, *name));
        }
        is_enough &= has_open_name;
    }
    return is_enough;
}

/* Reports every open input at once. */
static tn_status check_bound(Arena *arena, const GArray *inputs, GHashTable *lengths, Error *err) {
    g_autoptr(GString) cause = g_string_new(NULL);
    g_autoptr(GString) shapes = g_string_new(NULL);
    g_autoptr(GString) dims = g_string_new(NULL);
    g_autoptr(GHashTable) suggested = g_hash_table_new(g_str_hash, g_str_equal);
    bool all_named = true;
    int count = 0;

    for (guint i = 0; i < inputs->len; i++) {
        const Input *input = &g_array_index(inputs, Input, i);
        if (input->is_bound || input->is_refused)
            continue;
        all_named &= suggest_dims(arena, input, lengths, suggested, dims);
        if (++count > MAX_LISTED)
            continue;
        g_string_append_printf(cause, "input \"%s\" has shape %s, ", input->name,
                               input->declared ? shape_text(arena, &input->shape) : "unknown");
        suggest_shape(arena, input, shapes);
    }
    if (count == 0)
        return TN_OK;

    if (count > MAX_LISTED) {
        g_string_append_printf(cause, "%d more are open too, ", count - MAX_LISTED);
        g_string_append(shapes, "... ");
    }
    error_format(err, "%sand a model is compiled for fixed sizes", cause->str);
    return error_hint(err, "%s%s%swith a size for each N", shapes->str, all_named ? "or " : "",
                      all_named ? dims->str : "");
}

static void add_distinct(GPtrArray *list, GHashTable *seen, const char *name) {
    if (name && g_hash_table_add(seen, (void *)name))
        g_ptr_array_add(list, (void *)name);
}

static tn_status check_names(Arena *arena, const GArray *inputs, const ParsedBindings *bindings, Error *err) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autoptr(GPtrArray) dims = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < inputs->len; i++) {
        const Input *input = &g_array_index(inputs, Input, i);
        g_ptr_array_add(names, (void *)input->name);
        for (int d = 0; d < input->shape.rank; d++) {
            add_distinct(dims, seen, dimension_name(input, d));
            for (const char *const *name = dimension_names(arena, dimension_name(input, d)); *name; name++)
                add_distinct(dims, seen, *name);
        }
    }
    TRY(bindings_check_names(&bindings->shapes, "--shape", "inputs", names, err));
    TRY(bindings_check_names(&bindings->constants, "--const", "inputs", names, err));
    return bindings_check_names(&bindings->dims, "--dim", "named dimensions", dims, err);
}

static void refuse(Input *input, ImportDiagnostics *diagnostics, Error *err) {
    input->is_refused = true;
    error_prefix(err, "input \"%s\"", input->name);
    diagnostics_add(diagnostics, OBSTACLE_INPUT, NULL, err);
}

static tn_status list_inputs(Arena *arena, const Onnx__Graph *proto, ParsedBindings *bindings, GArray *inputs,
                             ImportDiagnostics *diagnostics, Error *err) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (size_t i = 0; i < proto->n_input; i++)
        g_ptr_array_add(names, proto->input[i]->name);
    BindingList given = bindings->constants;
    TRY(bindings_match_constants(arena, &given, names, &bindings->constants, err));

    g_autoptr(GHashTable) weights = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < proto->n_initializer; i++)
        if (proto->initializer[i]->name)
            g_hash_table_add(weights, proto->initializer[i]->name);

    for (size_t i = 0; i < proto->n_input; i++) {
        Input input = {.name = proto->input[i]->name, .proto = proto->input[i]};
        if (g_hash_table_contains(weights, input.name) && !bindings_find(&bindings->constants, input.name))
            continue;
        if (describe(input.proto, &input, err) != TN_OK)
            refuse(&input, diagnostics, err);
        g_array_append_val(inputs, input);
    }
    return TN_OK;
}

static void make_node(Graph *graph, Input *input, ImportDiagnostics *diagnostics, Error *err) {
    if (input->is_refused || !(input->is_bound || input->is_assumed))
        return;
    if (shape_check(&input->shape, err) != TN_OK) {
        if (!input->is_assumed)
            refuse(input, diagnostics, err);
    } else if (input->values) {
        graph->source_bytes += g_bytes_get_size(input->values);
        input->node = graph_constant(graph, input->type, &input->shape, g_bytes_ref(input->values));
    } else {
        input->node = graph_input(graph, input->name, input->type, &input->shape);
    }
}

GArray *inputs_new(void) {
    GArray *inputs = g_array_new(false, false, sizeof(Input));
    g_array_set_clear_func(inputs, input_clear);
    return inputs;
}

tn_status inputs_bind(const Onnx__Graph *proto, const ParsedBindings *given, Graph *graph, GArray *inputs,
                      ImportDiagnostics *diagnostics, Error *err) {
    Arena *arena = graph->arena;
    ParsedBindings bindings = *given;
    TRY(list_inputs(arena, proto, &bindings, inputs, diagnostics, err));
    TRY(check_names(arena, inputs, &bindings, err));

    g_autoptr(GHashTable) lengths = g_hash_table_new(g_str_hash, g_str_equal);
    for (const Binding *dim = bindings.dims.items; dim < bindings.dims.items + bindings.dims.count; dim++)
        define(arena, lengths, dim->name, (Length){dim->shape.dims[0], option_text(arena, "--dim", dim)});
    for (guint i = 0; i < inputs->len; i++)
        if (!g_array_index(inputs, Input, i).is_refused)
            TRY(bind_whole(arena, &g_array_index(inputs, Input, i), &bindings, lengths, err));
    for (guint i = 0; i < inputs->len; i++)
        bind_names(lengths, &g_array_index(inputs, Input, i));

    if (check_bound(arena, inputs, lengths, err) != TN_OK)
        diagnostics_add(diagnostics, OBSTACLE_SIZES, NULL, err);

    for (guint i = 0; i < inputs->len; i++) {
        Input *input = &g_array_index(inputs, Input, i);
        if (!input->is_bound && input->declared && diagnostics->keeps_going)
            assume_sizes(arena, lengths, input);
        make_node(graph, input, diagnostics, err);
    }
    return TN_OK;
}
