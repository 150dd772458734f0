#include "onnx/start.h"

#include "onnx/format/node_order.h"
#include "onnx/import.h"

#define MESSAGE(arena, descriptor) new_message(arena, &onnx__##descriptor)

static void *new_message(Arena *arena, const ProtobufCMessageDescriptor *descriptor) {
    void *message = arena_alloc(arena, 1, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

static bool has_input(const Onnx__Graph *graph, const char *name) {
    for (size_t i = 0; i < graph->n_input; i++)
        if (g_str_equal(graph->input[i]->name, name))
            return true;
    return false;
}

/* Those that name an input of `graph`, or that name none of `other`, if that is given. */
static BindingList bindings_for(Arena *arena, BindingList list, const Onnx__Graph *graph,
                                const Onnx__Graph *other) {
    BindingList kept = {ARENA_NEW(arena, Binding, list.count), 0};
    for (int b = 0; b < list.count; b++)
        if (has_input(graph, list.items[b].name) || (other && !has_input(other, list.items[b].name)))
            kept.items[kept.count++] = list.items[b];
    return kept;
}

/* A dimension keeps its name if it is one of the inputs', and is otherwise fixed or just open. */
static Onnx__TensorType *type_of_node(Arena *arena, const Node *node) {
    Onnx__TensorType *type = MESSAGE(arena, tensor_type__descriptor);
    type->has_elem_type = true;
    type->elem_type = dtype_info(node->type)->onnx_code;
    type->shape = MESSAGE(arena, shape__descriptor);
    type->shape->n_dim = (size_t)node->shape.rank;
    type->shape->dim = ARENA_NEW(arena, Onnx__Dimension *, node->shape.rank);
    for (int d = 0; d < node->shape.rank; d++) {
        Onnx__Dimension *dim = type->shape->dim[d] = MESSAGE(arena, dimension__descriptor);
        Size size = node->shape.dims[d];
        dim->has_dim_value = size_is_fixed(size);
        dim->dim_value = size.offset;
        if (size_as_symbol(size) && !size_is_dynamic(size) &&
            !g_str_has_suffix(size_as_symbol(size)->name, "]"))
            dim->dim_param = (char *)size_as_symbol(size)->name;
    }
    return type;
}

/* What the nodes before it make of it. Where they cannot be compiled, the file's note must do. */
static tn_status find_type(Arena *arena, const OnnxFile *file, const ParsedBindings *given, char *name,
                           Onnx__TensorType **type, Error *err) {
    const Onnx__Graph *proto = file->proto->graph;
    ParsedBindings before = {.shapes = bindings_for(arena, given->shapes, proto, NULL),
                             .constants = bindings_for(arena, given->constants, proto, NULL),
                             .outputs = (char *[]){name, NULL}};
    g_autoptr(Graph) graph = graph_new();
    if (onnx_import(file, &before, graph, err) == TN_OK)
        *type = type_of_node(arena, g_array_index(graph->outputs, GraphOutput, graph->operand_count).node);
    else
        *type = (Onnx__TensorType *)onnx_noted_type(proto, name);
    if (*type)
        return TN_OK;
    error_prefix(err, "--input %s: cannot tell its type", name);
    return error_hint(err, "check the name, or give the tensor a value_info in the model");
}

/* No node gives the tensor any longer. */
static void remove_producer(Arena *arena, Onnx__Graph *graph, const char *name) {
    for (size_t n = 0; n < graph->n_node; n++) {
        for (size_t o = 0; o < graph->node[n]->n_output; o++) {
            if (!g_str_equal(graph->node[n]->output[o], name))
                continue;
            Onnx__Node *node = graph->node[n] = arena_copy(arena, graph->node[n], sizeof(Onnx__Node));
            node->output = arena_copy(arena, (const void *)node->output, node->n_output * sizeof(char *));
            node->output[o] = "";
        }
    }

    size_t kept = 0;
    for (size_t i = 0; i < graph->n_initializer; i++)
        if (g_strcmp0(graph->initializer[i]->name, name) != 0)
            graph->initializer[kept++] = graph->initializer[i];
    graph->n_initializer = kept;
}

static tn_status drop_unneeded_inputs(Arena *arena, const OnnxFile *file, const ParsedBindings *bindings,
                                      Error *err) {
    Onnx__Graph *graph = file->proto->graph;
    g_auto(NodeOrder) order = {0};
    TRY(node_order(file->branches, graph,
                   bindings->outputs ? bindings->outputs : onnx_output_names(arena, graph), &order, err));

    size_t kept = 0;
    for (size_t i = 0; i < graph->n_input; i++)
        if (g_hash_table_contains(order.needed, graph->input[i]->name) ||
            g_strv_contains((const char *const *)bindings->starts, graph->input[i]->name))
            graph->input[kept++] = graph->input[i];
    graph->n_input = kept;
    return TN_OK;
}

static Onnx__Graph *copy_graph(Arena *arena, const Onnx__Graph *whole, size_t more_inputs) {
    Onnx__Graph *graph = arena_copy(arena, whole, sizeof *whole);
    graph->node = arena_copy(arena, (const void *)whole->node, whole->n_node * sizeof(void *));
    graph->initializer =
        arena_copy(arena, (const void *)whole->initializer, whole->n_initializer * sizeof(void *));
    graph->input = ARENA_NEW(arena, Onnx__Value *, whole->n_input + more_inputs);
    for (size_t i = 0; i < whole->n_input; i++)
        graph->input[i] = whole->input[i];
    return graph;
}

tn_status start_file(Arena *arena, const OnnxFile *file, ParsedBindings *bindings, OnnxFile *started,
                     Error *err) {
    *started = *file;
    if (!bindings->starts)
        return TN_OK;

    const Onnx__Graph *whole = file->proto->graph;
    Onnx__Graph *graph = copy_graph(arena, whole, g_strv_length(bindings->starts));
    for (char **name = bindings->starts; *name; name++) {
        if (has_input(graph, *name))
            continue;
        Onnx__Value *input = graph->input[graph->n_input++] = MESSAGE(arena, value__descriptor);
        input->name = *name;
        input->type = MESSAGE(arena, type__descriptor);
        TRY(find_type(arena, file, bindings, *name, &input->type->tensor_type, err));
        remove_producer(arena, graph, *name);
    }
    if (graph->n_input == whole->n_input)
        return TN_OK;

    started->proto = arena_copy(arena, file->proto, sizeof *file->proto);
    started->proto->graph = graph;
    TRY(drop_unneeded_inputs(arena, started, bindings, err));
    bindings->shapes = bindings_for(arena, bindings->shapes, graph, whole);
    bindings->constants = bindings_for(arena, bindings->constants, graph, whole);
    return TN_OK;
}
