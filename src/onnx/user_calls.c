#include "onnx/user_calls.h"

#include "base/text.h"
#include "graph/operation.h"
#include "graph/passes/pattern_match.h"
#include "onnx/format/dimension.h"
#include "onnx/operators/op.h"
#include "tensor/proto.h"

#include <inttypes.h>
#include <math.h>

/* The routine's text. Users' words reach it only through text_c_escape. */

typedef struct {
    Arena *arena;
    GString *text;
    const BuiltNode *nodes;
    int count;
    GPtrArray *arguments; /* of Node: the operands, and then the results */
    GArray *sizes;
} CallWriter;

static bool is_made_inside(const CallWriter *writer, const char *name) {
    for (const BuiltNode *node = writer->nodes; node < writer->nodes + writer->count; node++)
        for (size_t o = 0; o < node->proto->n_output; o++)
            if (g_str_equal(node->proto->output[o], name))
                return true;
    return false;
}

static void write_dimension(CallWriter *writer, Size size) {
    guint s = 0;
    while (s < writer->sizes->len && !size_equal(g_array_index(writer->sizes, Size, s), size))
        s++;
    if (size_is_fixed(size))
        g_string_append_printf(writer->text, "%" PRId64 ", ", size_value(size));
    else
        g_string_append_printf(writer->text, "sizes[%u], ", s);
    if (!size_is_fixed(size) && s == writer->sizes->len)
        g_array_append_val(writer->sizes, size);
}

static void write_tensors(CallWriter *writer, char *const names[], Node *const nodes[], size_t count,
                          bool are_results, bool are_inputs) {
    g_string_append(writer->text, "\n         (const tuned_tensor[]){");
    for (size_t i = 0; i < count; i++) {
        Node *node = *names[i] ? nodes[i] : NULL;
        g_string_append_printf(writer->text, "{\"%s\", %d, %d, (const int64_t[]){",
                               text_c_escape(writer->arena, names[i]),
                               node ? dtype_info(node->type)->onnx_code : 0, node ? node->shape.rank : 0);
        for (int d = 0; node && d < node->shape.rank; d++)
            write_dimension(writer, node->shape.dims[d]);

        if (node && (are_results || (are_inputs && !is_made_inside(writer, names[i])))) {
            g_string_append_printf(writer->text, "0}, args[%u], %d}, ", writer->arguments->len,
                                   are_inputs && node->kind == NODE_CONSTANT);
            g_ptr_array_add(writer->arguments, node);
        } else {
            g_string_append(writer->text, "0}, 0, 0}, ");
        }
    }
    g_string_append(writer->text, "{0}},");
}

static void write_float(GString *text, float value) {
    if (isfinite(value))
        g_string_append_printf(text, "%a, ", value);
    else
        g_string_append(text, isnan(value) ? "__builtin_nanf(\"\"), "
                              : value > 0  ? "__builtin_inff(), "
                                           : "-__builtin_inff(), ");
}

static tn_status write_attribute(CallWriter *writer, const Onnx__Attribute *own, Error *err) {
    GString *text = writer->text;
    bool is_list = own->type == ATTRIBUTE_INTS || own->type == ATTRIBUTE_FLOATS;
    size_t count = !is_list ? 1 : own->type == ATTRIBUTE_INTS ? own->n_ints : own->n_floats;
    g_string_append_printf(text, "{\"%s\", %zu, ", text_c_escape(writer->arena, own->name ? own->name : ""),
                           count);
    if (own->type == ATTRIBUTE_STRING) {
        g_string_append_printf(text, "0, 0, \"%s\"}, ", text_c_escape(writer->arena, own->s ? own->s : ""));
    } else if (own->type == ATTRIBUTE_INT || own->type == ATTRIBUTE_INTS) {
        g_string_append(text, "(const int64_t[]){");
        for (size_t i = 0; i < count; i++)
            g_string_append_printf(text, "(int64_t)%" PRIu64 "u, ",
                                   (uint64_t)(is_list ? own->ints[i] : own->i));
        g_string_append(text, "0}, 0, 0}, ");
    } else if (own->type == ATTRIBUTE_FLOAT || own->type == ATTRIBUTE_FLOATS) {
        g_string_append(text, "0, (const float[]){");
        for (size_t i = 0; i < count; i++)
            write_float(text, is_list ? own->floats[i] : own->f);
        g_string_append(text, "0}, 0}, ");
    } else {
        return error_set(err,
                         "its attribute \"%s\" is neither numbers nor a text, so no function can take it",
                         own->name ? own->name : "");
    }
    return TN_OK;
}

/* Sets `operand_count` to the arguments before the node's outputs. */
static tn_status write_node(CallWriter *writer, const BuiltNode *node, guint *operand_count, Error *err) {
    const Onnx__Node *proto = node->proto;
    Arena *arena = writer->arena;
    g_string_append_printf(writer->text, "        {\"%s\", \"%s\", \"%s\", %zu, %zu, %zu,",
                           text_c_escape(arena, node->name), text_c_escape(arena, proto->domain),
                           text_c_escape(arena, proto->op_type), proto->n_input, proto->n_output,
                           proto->n_attribute);
    write_tensors(writer, proto->input, node->inputs, proto->n_input, false, true);
    *operand_count = writer->arguments->len;
    write_tensors(writer, proto->output, node->outputs, proto->n_output,
                  node == writer->nodes + writer->count - 1, false);

    g_string_append(writer->text, "\n         (const tuned_attribute[]){");
    for (size_t a = 0; a < proto->n_attribute; a++)
        TRY(write_attribute(writer, proto->attribute[a], err));
    g_string_append(writer->text, "{0}}},\n");
    return TN_OK;
}

tn_status user_call_add(Graph *graph, const char *function, const BuiltNode nodes[], int count, Error *err) {
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GPtrArray) arguments = g_ptr_array_new();
    g_autoptr(GArray) sizes = g_array_new(false, false, sizeof(Size));
    CallWriter writer = {graph->arena, text, nodes, count, arguments, sizes};
    guint operand_count = 0;
    for (int n = 0; n < count; n++)
        TRY(write_node(&writer, &nodes[n], &operand_count, err));
    if (arguments->len > TE_MAX_TENSORS || sizes->len > TE_MAX_SYMBOLS)
        return error_set(err, "a function may take at most %d tensors, with %d different open sizes",
                         TE_MAX_TENSORS, TE_MAX_SYMBOLS);

    int result_count = (int)(arguments->len - operand_count);
    Node **given = (Node **)arguments->pdata, **results = ARENA_NEW(graph->arena, Node *, result_count);
    TensorType *types = ARENA_NEW(graph->arena, TensorType, result_count);
    for (int r = 0; r < result_count; r++)
        types[r] = (TensorType){given[operand_count + r]->type, given[operand_count + r]->shape};
    Routine routine = {function, NULL, arena_printf(graph->arena, "%s", text->str)};
    RoutineCall call = {arena_copy(graph->arena, &routine, sizeof routine), (const Size *)sizes->data,
                        .size_count = (int)sizes->len};
    graph_call_routine(graph, &call, given, (int)operand_count, types, result_count, results);

    const BuiltNode *last = &nodes[count - 1];
    for (size_t o = 0; o < last->proto->n_output; o++)
        last->outputs[o] = *last->proto->output[o] && last->outputs[o] ? *results++ : NULL;
    return TN_OK;
}

/* Outputs. */

/* Invalid unless one of the node's inputs has a dimension of this name. */
static Size find_named_size(const Onnx__Graph *proto, const BuiltNode *node, const char *label) {
    for (size_t i = 0; label && i < node->proto->n_input; i++) {
        const Onnx__TensorType *noted =
            node->inputs[i] ? onnx_noted_type(proto, node->proto->input[i]) : NULL;
        for (int d = 0; noted && d < MIN((int)noted->shape->n_dim, node->inputs[i]->shape.rank); d++)
            if (g_strcmp0(dimension_label(noted->shape->dim[d]), label) == 0)
                return node->inputs[i]->shape.dims[d];
    }
    return size_invalid();
}

static tn_status read_noted_type(const Onnx__Graph *proto, const BuiltNode *node,
                                 const Onnx__TensorType *noted, TensorType *type, Error *err) {
    TRY(tensor_proto_type(noted->elem_type, &type->type, err));
    type->shape = (SymShape){.rank = (int)MIN(noted->shape->n_dim, G_MAXINT)};
    for (int d = 0; d < MIN(type->shape.rank, SHAPE_MAX_RANK); d++) {
        const Onnx__Dimension *dim = noted->shape->dim[d];
        type->shape.dims[d] =
            dim->has_dim_value ? size_of(dim->dim_value) : find_named_size(proto, node, dimension_label(dim));
        if (!size_is_valid(type->shape.dims[d]))
            return error_set(err, "its dimension %d is open, and no input has one of that name", d);
    }
    return sym_shape_check(&type->shape, err);
}

tn_status user_call_declare_outputs(Graph *graph, const Onnx__Graph *proto, BuiltNode *node, Error *err) {
    const Node *first = node->proto->n_input ? node->inputs[0] : NULL;
    for (size_t o = 0; o < node->proto->n_output; o++) {
        const char *name = node->proto->output[o];
        const Onnx__TensorType *noted = onnx_noted_type(proto, name);
        TensorType type = {0};
        if (!noted && first)
            type = (TensorType){first->type, first->shape};
        else if ((noted ? read_noted_type(proto, node, noted, &type, err)
                        : error_set(err, "the file notes no type for it")) != TN_OK) {
            error_prefix(err, "its output \"%s\"", name);
            return error_hint(err, "give it a value_info in the model, or state its shape with --define");
        }
        node->outputs[o] = graph_opaque(graph, &type);
    }
    return TN_OK;
}

/* Matches. */

static bool has_origin(GPtrArray *origins, const Node *node) {
    return g_ptr_array_find(origins, node->origin, NULL);
}

/* Removes the matches that leave out a stage of one of their nodes, or that let a value out too early. */
static void drop_partial_matches(const Graph *graph, GHashTable *origins_of_match,
                                 GHashTable *match_of_origin) {
    for (guint i = 0; i < graph->order->len + graph->outputs->len; i++) {
        Node *node = i < graph->order->len ? graph->order->pdata[i] : NULL;
        const PatternMatch *own =
            node && node->kind != NODE_CONSTANT ? g_hash_table_lookup(match_of_origin, node->origin) : NULL;
        if (own && node->kind == NODE_STAGE && node->match != own)
            g_hash_table_remove(origins_of_match, own);

        for (int k = 0; k < (node ? node->input_count : 1); k++) {
            const Node *read = node ? node->inputs[k]
                                    : g_array_index(graph->outputs, GraphOutput, i - graph->order->len).node;
            const PatternMatch *match =
                read->kind == NODE_CONSTANT ? NULL : g_hash_table_lookup(match_of_origin, read->origin);
            GPtrArray *origins = match && match != own ? g_hash_table_lookup(origins_of_match, match) : NULL;
            if (origins && origins->pdata[origins->len - 1] != read->origin)
                g_hash_table_remove(origins_of_match, match);
        }
    }
}

void user_call_find_matches(Graph *graph, FusionPatterns patterns, MatchVisitor *visit, void *context) {
    for (guint i = 0; i < graph->operations->len; i++) {
        const Operation *operation = graph->operations->pdata[i];
        for (size_t b = 0; b < G_N_ELEMENTS(operation->bodies) && operation->bodies[b]; b++)
            user_call_find_matches(operation->bodies[b], patterns, visit, context);
    }

    FusionPatterns all = graph->patterns;
    graph->patterns = patterns;
    graph_remove_dead_nodes(graph);
    match_patterns(graph);
    match_sort_graph(graph);
    graph->patterns = all;

    g_autoptr(GHashTable) origins_of_match =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GHashTable) match_of_origin = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < graph->order->len; i++) {
        const Node *node = graph->order->pdata[i];
        if (node->match && !g_hash_table_contains(origins_of_match, node->match))
            g_hash_table_insert(origins_of_match, (void *)node->match, g_ptr_array_new());
        GPtrArray *origins = node->match ? g_hash_table_lookup(origins_of_match, node->match) : NULL;
        if (origins && !has_origin(origins, node)) {
            g_ptr_array_add(origins, (void *)node->origin);
            g_hash_table_insert(match_of_origin, (void *)node->origin, (void *)node->match);
        }
    }

    drop_partial_matches(graph, origins_of_match, match_of_origin);
    GHashTableIter iterator;
    void *match, *origins;
    for (g_hash_table_iter_init(&iterator, origins_of_match);
         g_hash_table_iter_next(&iterator, &match, &origins);)
        visit(context, ((const PatternMatch *)match)->pattern, origins);
}
