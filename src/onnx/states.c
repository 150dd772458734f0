#include "onnx/states.h"

#include "graph/open_sizes.h"
#include "graph/operation.h"
#include "onnx/format/node_order.h"

#include <string.h>

/* The operators that can write a state in place (operators/shared/cache.h), with its input and its output. */
static const struct {
    const char *domain, *type;
    size_t input, output;
} WRITERS[] = {
    {"", "Concat", 0, 0},
    {"", "TensorScatter", 0, 0},
    {"", "Attention", 4, 1},
    {"", "Attention", 5, 2},
    {"com.microsoft", "GroupQueryAttention", 3, 1},
    {"com.microsoft", "GroupQueryAttention", 4, 2},
    {"com.microsoft", "MultiHeadAttention", 6, 1},
    {"com.microsoft", "MultiHeadAttention", 7, 2},
};

/* Pairing. */

/* The output that a --state gives this input, or null. */
static const char *output_for(Arena *arena, const Binding *binding, const char *input) {
    const char *star = strchr(binding->name, '*'), *other = strchr(binding->text, '*');
    if (!star || !other)
        return g_str_equal(binding->name, input) ? binding->text : NULL;

    size_t before = (size_t)(star - binding->name), after = strlen(star + 1), length = strlen(input);
    if (length < before + after || strncmp(input, binding->name, before) != 0 ||
        !g_str_has_suffix(input, star + 1))
        return NULL;
    return arena_printf(arena, "%.*s%.*s%s", (int)(other - binding->text), binding->text,
                        (int)(length - before - after), input + before, other + 1);
}

static tn_status refuse_unmatched(const Binding *binding, const GArray *inputs, Error *err) {
    g_autoptr(GString) names = g_string_new(NULL);
    for (guint i = 0; i < inputs->len; i++)
        g_string_append_printf(names, "%s\"%s\"", i ? ", " : "", g_array_index(inputs, Input, i).name);
    error_format(err, "--state names \"%s\", which matches none of the model's inputs", binding->name);
    return error_hint(err, "INPUT=OUTPUT, with one * on both sides or on neither; the inputs are %s",
                      names->str);
}

static tn_status add_pair(StateRequest *request, const Input *input, const char *output, Error *err) {
    if (input->values) {
        error_format(err, "\"%s\" is given to both --state and --const", input->name);
        return error_hint(err, "one of them");
    }
    for (const StatePair *pair = request->pairs; pair < request->pairs + request->count; pair++) {
        if (pair->input != input->name && !g_str_equal(pair->output, output))
            continue;
        error_format(err, "--state names \"%s\" twice", pair->input == input->name ? input->name : output);
        return error_hint(err, "an output of its own for each input");
    }
    request->pairs[request->count++] = (StatePair){input->name, output, false};
    return TN_OK;
}

static tn_status list_pairs(Arena *arena, const BindingList *list, const GArray *inputs,
                            StateRequest *request, Error *err) {
    request->pairs = ARENA_NEW(arena, StatePair, inputs->len);
    for (int b = 0; b < list->count; b++) {
        int known = request->count;
        for (guint i = 0; i < inputs->len; i++) {
            const char *output = output_for(arena, &list->items[b], g_array_index(inputs, Input, i).name);
            if (output)
                TRY(add_pair(request, &g_array_index(inputs, Input, i), output, err));
        }
        if (request->count == known)
            return refuse_unmatched(&list->items[b], inputs, err);
    }
    return TN_OK;
}

static tn_status list_outputs(Arena *arena, char **chosen, char **declared, StateRequest *request,
                              Error *err) {
    guint count = g_strv_length(chosen);
    request->outputs = ARENA_NEW(arena, char *, (int)count + request->count + 1);
    memcpy((void *)request->outputs, (const void *)chosen, count * sizeof(char *));
    for (const StatePair *pair = request->pairs; pair < request->pairs + request->count; pair++) {
        if (g_strv_contains((const char *const *)chosen, pair->output))
            continue;
        if (!g_strv_contains((const char *const *)declared, pair->output)) {
            error_format(err, "--state pairs \"%s\" with \"%s\", which is not among the model's outputs",
                         pair->input, pair->output);
            return error_hint(err, "`tuned info`, which lists them");
        }
        request->outputs[count++] = (char *)pair->output;
    }
    return TN_OK;
}

/* Which states may be written in place. */

/* Each is by a tensor's name. A plain copy of a tensor counts as that tensor. */
typedef struct {
    GHashTable *originals; /* of a copy: the name that it stands for */
    GHashTable *producers; /* its node */
    GHashTable *uses;      /* how often its values are read */
} TensorUses;

static const char *original(const TensorUses *tensors, const char *name) {
    const char *copied = g_hash_table_lookup(tensors->originals, name);
    return copied ? copied : name;
}

static void count_use(const TensorUses *tensors, const char *name) {
    name = original(tensors, name);
    int count = GPOINTER_TO_INT(g_hash_table_lookup(tensors->uses, name));
    g_hash_table_insert(tensors->uses, (void *)name, GINT_TO_POINTER(count + 1));
}

static bool is_operator(const Onnx__Node *node, const char *domain, const char *type) {
    return node && g_str_equal(node->op_type, type) && !*node->overload &&
           (*domain ? g_str_equal(node->domain, domain) : onnx_domain_is_standard(node->domain));
}

static void note_node(const TensorUses *tensors, Branches *branches, const Onnx__Node *node) {
    if (node->n_input == 1 && (is_operator(node, "", "Identity") || is_operator(node, "", "Concat"))) {
        g_hash_table_insert(tensors->originals, node->output[0], (void *)original(tensors, node->input[0]));
        return;
    }

    g_autoptr(GPtrArray) names = g_ptr_array_new();
    if (!is_operator(node, "", "Shape"))
        node_reads(branches, node, names);
    for (guint i = 0; i < names->len; i++)
        count_use(tensors, names->pdata[i]);
    for (size_t o = 0; o < node->n_output; o++)
        g_hash_table_insert(tensors->producers, node->output[o], (void *)node);
}

static bool is_writable(const TensorUses *tensors, const StatePair *pair) {
    const char *output = original(tensors, pair->output);
    const Onnx__Node *node = g_hash_table_lookup(tensors->producers, output);
    for (size_t w = 0; w < G_N_ELEMENTS(WRITERS); w++)
        if (is_operator(node, WRITERS[w].domain, WRITERS[w].type) && node->n_input > WRITERS[w].input &&
            node->n_output > WRITERS[w].output &&
            g_str_equal(original(tensors, node->input[WRITERS[w].input]), pair->input) &&
            g_str_equal(node->output[WRITERS[w].output], output))
            return GPOINTER_TO_INT(g_hash_table_lookup(tensors->uses, pair->input)) == 1;
    return false;
}

/* The walk reports what is wrong with the order of the nodes. */
static void find_writable(const OnnxFile *file, StateRequest *request) {
    g_auto(NodeOrder) order = {0};
    if (node_order(file->branches, file->proto->graph, request->outputs, &order, &(Error){0}) != TN_OK)
        return;

    g_autoptr(GHashTable) originals = g_hash_table_new(g_str_hash, g_str_equal),
                          producers = g_hash_table_new(g_str_hash, g_str_equal),
                          uses = g_hash_table_new(g_str_hash, g_str_equal);
    TensorUses tensors = {originals, producers, uses};
    for (guint n = 0; n < order.nodes->len; n++)
        note_node(&tensors, file->branches, order.nodes->pdata[n]);
    for (char **output = request->outputs; *output; output++)
        count_use(&tensors, *output);

    for (int s = 0; s < request->count; s++)
        request->pairs[s].is_writable = is_writable(&tensors, &request->pairs[s]);
}

static bool redefines_writer(const OnnxFile *file, const ParsedBindings *bindings) {
    bool is_redefined = false;
    for (size_t w = 0; w < G_N_ELEMENTS(WRITERS); w++) {
        for (size_t f = 0; f < file->proto->n_functions; f++)
            is_redefined |=
                *WRITERS[w].domain && g_str_equal(file->proto->functions[f]->name, WRITERS[w].type);
        for (int d = 0; d < bindings->definitions.count; d++)
            is_redefined |= g_str_has_suffix(bindings->definitions.items[d].name, WRITERS[w].type);
    }
    return is_redefined;
}

tn_status states_pair(Arena *arena, const OnnxFile *file, const ParsedBindings *bindings,
                      const GArray *inputs, StateRequest *request, Error *err) {
    char **declared = onnx_output_names(arena, file->proto->graph);
    *request = (StateRequest){.type = bindings->state_type};
    TRY(list_pairs(arena, &bindings->states, inputs, request, err));
    TRY(list_outputs(arena, bindings->outputs ? bindings->outputs : declared, declared, request, err));

    /* A function that stands for the writer would need the old rows as an input. */
    if (request->count > 0 && bindings->calls.count == 0 && !redefines_writer(file, bindings))
        find_writable(file, request);
    return TN_OK;
}

/* In the graph. */

void states_declare(const StateRequest *request, Graph *graph) {
    for (int s = 0; s < request->count; s++) {
        const StatePair *pair = &request->pairs[s];
        GraphState state = {.is_writable = pair->is_writable};
        while (!g_str_equal(request->outputs[state.output], pair->output))
            state.output++;

        for (; state.input < (int)graph->inputs->len; state.input++) {
            const Node *input = graph->inputs->pdata[state.input];
            state.type = input->type == DTYPE_F32 ? request->type : input->type;
            if (g_str_equal(input->origin, pair->input))
                g_array_append_val(graph->states, state);
        }
    }
}

/* The symbols in the shapes of the inputs that are no states. */
static GArray *list_callers_symbols(const Graph *graph) {
    g_autofree bool *is_state = g_new0(bool, graph->inputs->len);
    for (guint s = 0; s < graph->states->len; s++)
        is_state[g_array_index(graph->states, GraphState, s).input] = true;

    GArray *symbols = g_array_new(false, false, sizeof(Size));
    for (guint i = 0; i < graph->inputs->len; i++) {
        const SymShape *shape = &g_array_index(graph->input_shapes, SymShape, i);
        for (int d = 0; !is_state[i] && d < shape->rank; d++)
            size_collect_symbols(shape->dims[d], symbols);
    }
    return symbols;
}

static bool has_only(const GArray *symbols, Size size) {
    g_autoptr(GArray) all = g_array_copy((GArray *)symbols);
    size_collect_symbols(size, all);
    return all->len == symbols->len;
}

/* A dimension is carried if the output changes it. One that the caller's shapes decide stays as it is, unless
 * the output is known to be longer. */
static tn_status connect_dimension(Graph *graph, const GArray *known, GraphState *state, int d, Error *err) {
    const GraphOutput *output =
        &g_array_index(graph->outputs, GraphOutput, graph->operand_count + state->output);
    Size given = g_array_index(graph->input_shapes, SymShape, state->input).dims[d];
    Size before = size_facts_simplify(&graph->sizes, given),
         after = size_facts_simplify(&graph->sizes, output->shape.dims[d]);
    bool is_known = has_only(known, given);
    if (size_equal(before, after) && !is_known) {
        error_format(err, "its dimension %d, %s, does not grow, and no other input gives it a size", d,
                     size_text(graph->arena, given));
        return error_hint(err, "fix it with --dim or --shape");
    }

    if (size_equal(before, after))
        return TN_OK;
    if (!is_known || (!size_is_fixed(before) && size_at_most(before, after))) {
        state->carried |= 1U << d;
        return TN_OK;
    }
    bool may_grow =
        size_at_most(before, after) && !size_is_dynamic(after); /* equal only if nothing is added */
    if (!may_grow && graph_require_equal(graph, before, after))
        return TN_OK;
    error_format(err, "its dimension %d is %s, and that of \"%s\" is %s", d, size_text(graph->arena, before),
                 output->name, size_text(graph->arena, after));
    return error_hint(err, "leave a dimension that grows open");
}

static tn_status connect_state(Graph *graph, const GArray *known, GraphState *state, Error *err) {
    Node *input = graph->inputs->pdata[state->input];
    GraphOutput *output = &g_array_index(graph->outputs, GraphOutput, graph->operand_count + state->output);
    if (input->type != output->node->type || input->shape.rank != output->shape.rank)
        return error_set(err, "it is %s%s, and \"%s\" is %s%s", dtype_info(input->type)->name,
                         sym_shape_text(graph->arena, &input->shape), output->name,
                         dtype_info(output->node->type)->name, sym_shape_text(graph->arena, &output->shape));

    graph_begin_operator(graph, input->origin, "--state");
    for (int d = 0; d < input->shape.rank; d++)
        TRY(connect_dimension(graph, known, state, d, err));
    if (state->write) {
        input->type = state->type;
        output->node = state->write->results[0];
    }
    return TN_OK;
}

tn_status states_connect(const StateRequest *request, Graph *graph, Error *err) {
    g_autoptr(GArray) known = list_callers_symbols(graph);
    bool has_type = request->type == DTYPE_F32;
    for (guint s = 0; s < graph->states->len; s++) {
        GraphState *state = &g_array_index(graph->states, GraphState, s);
        if (connect_state(graph, known, state, err) != TN_OK)
            return error_context(err, "state \"%s\"",
                                 ((const Node *)graph->inputs->pdata[state->input])->origin);
        has_type |= state->write && dtype_is_half(state->type);
    }
    if (has_type || request->count == 0)
        return TN_OK;
    error_format(err,
                 "--state-type is for states of floats that are written in place, and the model has none");
    return error_hint(err, "leave it out");
}
