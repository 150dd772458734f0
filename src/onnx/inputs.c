/* The file's shapes of anything but inputs are ignored: they go stale. */
#include "onnx/inputs.h"

#include "base/text.h"
#include "onnx/format/dimension.h"
#include "onnx/input_sizes.h"
#include "tensor/proto.h"

/* More open inputs than this would push the hint out of a message. */
enum { MAX_LISTED = 6 };

static void input_clear(void *input) {
    g_clear_pointer(&((Input *)input)->values, g_bytes_unref);
    g_slist_free(((Input *)input)->options);
}

static tn_status describe(const Onnx__Value *value, Input *input, Error *err) {
    const Onnx__TensorType *type = value->type ? value->type->tensor_type : NULL;
    if (!type)
        return error_set(
            err, "it is not a dense tensor, and a model's inputs cannot be sequences, maps or optionals");
    TRY(tensor_proto_type(type->elem_type, &input->type, err));
    if (type->shape && type->shape->n_dim > SHAPE_MAX_RANK)
        return error_set(err, "rank %zu is above the limit of %d", type->shape->n_dim, SHAPE_MAX_RANK);
    input->declared = type->shape;
    input->has_shape = type->shape != NULL;
    for (size_t d = 0; type->shape && d < type->shape->n_dim; d++) {
        const Onnx__Dimension *dim = type->shape->dim[d];
        input->shape.dims[input->shape.rank++] =
            dim->has_dim_value && dim->dim_value >= 0 ? size_of(dim->dim_value) : size_invalid();
    }
    return TN_OK;
}

static void suggest_shape(Arena *arena, const Input *input, GString *hint) {
    g_string_append_printf(hint, "--shape %s=%s", text_shell_quote(arena, input->name),
                           input->has_shape ? "" : "NxN");
    for (int d = 0; d < input->shape.rank; d++) {
        Size size = input->shape.dims[d];
        g_string_append_printf(hint, "%s%s", d ? "x" : "",
                               size_is_fixed(size) ? size_text(arena, size) : "N");
    }
    g_string_append_c(hint, ' ');
}

/* Reports at once every input whose rank is unknown, and in a variant every open one. */
static tn_status check_bound(Arena *arena, const GArray *inputs, bool is_variant, Error *err) {
    g_autoptr(GString) cause = g_string_new(NULL);
    g_autoptr(GString) shapes = g_string_new(NULL);
    int count = 0;
    for (guint i = 0; i < inputs->len; i++) {
        const Input *input = &g_array_index(inputs, Input, i);
        if (!input_is_open(input) || (input->has_shape && !is_variant) || ++count > MAX_LISTED)
            continue;
        g_string_append_printf(cause, "input \"%s\" has shape %s, ", input->name,
                               input->has_shape ? sym_shape_text(arena, &input->shape) : "unknown");
        suggest_shape(arena, input, shapes);
    }
    if (count == 0)
        return TN_OK;

    if (count > MAX_LISTED) {
        g_string_append_printf(cause, "%d more are open too, ", count - MAX_LISTED);
        g_string_append(shapes, "... ");
    }
    error_format(err, "%sand %s", cause->str,
                 is_variant ? "a variant is compiled for fixed sizes"
                            : "a model needs the ranks of its inputs");
    return error_hint(err, "%swith a size for each N%s", shapes->str,
                      is_variant ? ", or no --variant" : ", or a range such as 1..512");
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
            const char *label = input_dimension_label(input, d), *own = input_dimension_name(arena, input, d);
            if (!size_is_valid(input->shape.dims[d]) && (!label || bindings_find(&bindings->dims, own)))
                add_distinct(dims, seen, own);
            add_distinct(dims, seen, label);
            for (const char *const *name = dimension_names(arena, label); *name; name++)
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

GArray *inputs_new(void) {
    GArray *inputs = g_array_new(false, false, sizeof(Input));
    g_array_set_clear_func(inputs, input_clear);
    return inputs;
}

tn_status inputs_bind(Arena *arena, const Onnx__Graph *proto, const ParsedBindings *given, GArray *inputs,
                      ImportDiagnostics *diagnostics, Error *err) {
    ParsedBindings bindings = *given;
    TRY(list_inputs(arena, proto, &bindings, inputs, diagnostics, err));
    TRY(check_names(arena, inputs, &bindings, err));
    TRY(input_sizes_bind(arena, inputs, &bindings, err));

    if (check_bound(arena, inputs, bindings.is_variant, err) != TN_OK)
        diagnostics_add(diagnostics, OBSTACLE_SIZES, NULL, err);
    for (guint i = 0; i < inputs->len; i++) {
        Input *input = &g_array_index(inputs, Input, i);
        if (!input->is_refused && sym_shape_check(&input->shape, err) != TN_OK)
            refuse(input, diagnostics, err);
    }
    return TN_OK;
}

void inputs_make_nodes(GArray *inputs, Graph *graph) {
    for (guint i = 0; i < inputs->len; i++) {
        Input *input = &g_array_index(inputs, Input, i);
        SymShape shape = input->shape;
        for (int d = 0; d < shape.rank; d++)
            shape.dims[d] = size_facts_substitute(&graph->sizes, shape.dims[d]);

        Error ignored; /* an operator that needs such a shape refuses the one in the file */
        if (sym_shape_check(&shape, &ignored) != TN_OK)
            shape = input->shape;
        if (input->values && !input->is_refused)
            input->node = graph_constant(graph, input->type, &shape, g_bytes_ref(input->values));
        else if (input->has_shape && !input->is_refused)
            input->node = graph_input(graph, input->name, input->type, &shape);
    }
}
