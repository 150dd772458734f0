/* A dimension is fixed, named, or just open. A --shape or a --const also binds the names in its input's
 * shape, for the other inputs. Shapes that the file notes for anything but inputs are ignored: they go stale.
 */
#include "onnx/inputs.h"

#include "tensor/proto.h"

#include <inttypes.h>

typedef struct {
    const char *name;
    DType type;
    const Onnx__Shape *declared; /* null if even the rank is open */
    Shape shape;                 /* -1 where open */
    bool is_bound;
    GBytes *values; /* from --const */
} Input;

static void input_clear(void *input) {
    g_clear_pointer(&((Input *)input)->values, g_bytes_unref);
}

/* The name of an open dimension, or null. Some exporters write "?" for any. */
static const char *dimension_name(const Input *input, int d) {
    const char *name = input->declared ? input->declared->dim[d]->dim_param : "";
    return *name && !g_str_equal(name, "?") ? name : NULL;
}

static tn_status describe(const Onnx__Value *value, Input *input, Error *err) {
    const Onnx__TensorType *type = value->type ? value->type->tensor_type : NULL;
    if (!type)
        return error_set(err, "it is not a tensor; sequences, maps and optionals are not supported");
    TRY(tensor_proto_type(type->elem_type, &input->type, err));
    input->declared = type->shape;
    if (type->shape && type->shape->n_dim > SHAPE_MAX_RANK)
        return error_set(err, "rank %zu is above the limit of %d", type->shape->n_dim, SHAPE_MAX_RANK);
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

static tn_status bind_whole(Arena *arena, Input *input, const ParsedBindings *bindings, Error *err) {
    const Binding *shape = bindings_find(&bindings->shapes, input->name);
    const Binding *constant = bindings_find(&bindings->constants, input->name);
    if (shape)
        TRY(bind_shape(arena, input, &shape->shape, "--shape", &bindings->dims, err));
    if (!constant)
        return TN_OK;
    Shape held;
    TRY(bindings_read_constant(constant, input->type, &held, &input->values, err));
    return bind_shape(arena, input, &held, "--const", &bindings->dims, err);
}

static int64_t named_length(const GArray *inputs, const BindingList *dims, const char *name) {
    const Binding *binding = bindings_find(dims, name);
    if (binding)
        return binding->shape.dims[0];
    for (guint i = 0; i < inputs->len; i++) {
        const Input *input = &g_array_index(inputs, Input, i);
        for (int d = 0; input->is_bound && d < input->shape.rank; d++)
            if (g_strcmp0(dimension_name(input, d), name) == 0)
                return input->shape.dims[d];
    }
    return -1;
}

static void bind_names(const GArray *inputs, const BindingList *dims, Input *input) {
    bool is_bound = input->declared || input->is_bound;
    for (int d = 0; d < input->shape.rank; d++) {
        if (input->shape.dims[d] < 0 && dimension_name(input, d))
            input->shape.dims[d] = named_length(inputs, dims, dimension_name(input, d));
        is_bound &= input->shape.dims[d] >= 0;
    }
    input->is_bound = is_bound;
}

static void suggest_shape(const Input *input, GString *hint) {
    g_string_append_printf(hint, "--shape %s=%s", input->name, input->declared ? "" : "NxN");
    for (int d = 0; d < input->shape.rank; d++) {
        g_string_append(hint, d ? "x" : "");
        if (input->shape.dims[d] < 0)
            g_string_append_c(hint, 'N');
        else
            g_string_append_printf(hint, "%" PRId64, input->shape.dims[d]);
    }
    g_string_append_c(hint, ' ');
}

/* Reports every open input at once. */
static tn_status check_bound(Arena *arena, const GArray *inputs, Error *err) {
    g_autoptr(GString) cause = g_string_new(NULL);
    g_autoptr(GString) shapes = g_string_new(NULL);
    g_autoptr(GString) dims = g_string_new(NULL);
    bool all_named = true;
    for (guint i = 0; i < inputs->len; i++) {
        const Input *input = &g_array_index(inputs, Input, i);
        if (input->is_bound)
            continue;
        g_string_append_printf(cause, "input \"%s\" has shape %s, ", input->name,
                               input->declared ? shape_text(arena, &input->shape) : "unknown");
        suggest_shape(input, shapes);
        all_named &= input->declared != NULL;
        for (int d = 0; d < input->shape.rank; d++) {
            const char *name = dimension_name(input, d);
            const char *option = arena_printf(arena, "--dim %s=N ", name ? name : "");
            all_named &= input->shape.dims[d] >= 0 || name;
            if (input->shape.dims[d] < 0 && !strstr(dims->str, option))
                g_string_append(dims, option);
        }
    }
    if (cause->len == 0)
        return TN_OK;
    error_format(err, "%sand a model is compiled for fixed sizes", cause->str);
    return error_hint(err, "%s%s%swith a size for each N", shapes->str, all_named ? "or " : "",
                      all_named ? dims->str : "");
}

static tn_status check_names(const GArray *inputs, const ParsedBindings *bindings, Error *err) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autoptr(GPtrArray) dims = g_ptr_array_new();
    for (guint i = 0; i < inputs->len; i++) {
        const Input *input = &g_array_index(inputs, Input, i);
        g_ptr_array_add(names, (void *)input->name);
        for (int d = 0; d < input->shape.rank; d++) {
            const char *name = dimension_name(input, d);
            if (name && !g_ptr_array_find_with_equal_func(dims, name, g_str_equal, NULL))
                g_ptr_array_add(dims, (void *)name);
        }
    }
    TRY(bindings_check_names(&bindings->shapes, "--shape", "inputs", names, err));
    TRY(bindings_check_names(&bindings->constants, "--const", "inputs", names, err));
    return bindings_check_names(&bindings->dims, "--dim", "named dimensions", dims, err);
}

static tn_status list_inputs(const Onnx__Graph *proto, const BindingList *constants, GArray *inputs,
                             Error *err) {
    g_autoptr(GHashTable) weights = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < proto->n_initializer; i++)
        if (proto->initializer[i]->name)
            g_hash_table_add(weights, proto->initializer[i]->name);
    for (size_t i = 0; i < proto->n_input; i++) {
        Input input = {.name = proto->input[i]->name};
        if (g_hash_table_contains(weights, input.name) && !bindings_find(constants, input.name))
            continue;
        if (describe(proto->input[i], &input, err) != TN_OK)
            return error_context(err, "input \"%s\"", input.name);
        g_array_append_val(inputs, input);
    }
    return TN_OK;
}

tn_status inputs_bind(const Onnx__Graph *proto, const ParsedBindings *bindings, Graph *graph,
                      GHashTable *values, Error *err) {
    g_autoptr(GArray) inputs = g_array_new(false, false, sizeof(Input));
    g_array_set_clear_func(inputs, input_clear);
    TRY(list_inputs(proto, &bindings->constants, inputs, err));
    TRY(check_names(inputs, bindings, err));
    for (guint i = 0; i < inputs->len; i++)
        TRY(bind_whole(graph->arena, &g_array_index(inputs, Input, i), bindings, err));
    for (guint i = 0; i < inputs->len; i++)
        bind_names(inputs, &bindings->dims, &g_array_index(inputs, Input, i));
    TRY(check_bound(graph->arena, inputs, err));
    for (guint i = 0; i < inputs->len; i++) {
        const Input *input = &g_array_index(inputs, Input, i);
        if (shape_check(&input->shape, err) != TN_OK)
            return error_context(err, "input \"%s\"", input->name);
        Node *node = input->values
                         ? graph_constant(graph, input->type, &input->shape, g_bytes_ref(input->values))
                         : graph_input(graph, input->name, input->type, &input->shape);
        if (!g_hash_table_insert(values, (void *)input->name, node))
            return error_set(err, "two inputs are named \"%s\"", input->name);
    }
    return TN_OK;
}
