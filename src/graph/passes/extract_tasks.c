/* Writes each group as a program. Every load of a constant is an argument of its own, so a key does not show
 * which weights happen to be shared. */
#include "graph/access.h"
#include "graph/operation.h"
#include "graph/passes/extraction.h"
#include "graph/passes/passes.h"
#include "graph/passes/pattern_match.h"
#include "te/canonical.h"
#include "te/small_weights.h"
#include "te/symbols.h"
#include "te/verify.h"

enum { MAX_NAME_WORDS = 6 };

static int add_buffer(Extraction *extraction, BufferKind kind, const char *name, const Node *node,
                      const SymShape *shape) {
    Buffer buffer = {
        .kind = kind, .name = name, .type = node->type, .shape = *shape, .may_grow = node->may_grow};
    if (kind == BUFFER_OUTPUT || kind == BUFFER_TEMPORARY)
        buffer.tensor = node->tensor;
    if (node->alias.whole) {
        buffer.is_part = true;
        buffer.whole = extraction_buffer(extraction, node->alias.whole);
        buffer.offset = node->alias.offset;
        buffer.pitch = node->alias.pitch;
    }
    /* Layers and branches with the same weights have each made their own panels. */
    if (kind == BUFFER_CONSTANT && node->is_in_place)
        return model_share_constant(extraction->builder, &buffer, node->data);
    return model_add_buffer(extraction->builder, buffer, kind == BUFFER_CONSTANT ? node->data : NULL);
}

int extraction_buffer(Extraction *extraction, Node *node) {
    node = node_storage(node);
    BufferKind kind = node->kind == NODE_CONSTANT ? BUFFER_CONSTANT : BUFFER_TEMPORARY;
    if (!extraction->buffers[node->id])
        extraction->buffers[node->id] = 1 + add_buffer(extraction, kind, node->origin, node, &node->shape);
    return extraction->buffers[node->id] - 1;
}

int extraction_output(Extraction *extraction, int output) {
    return extraction_buffer(extraction, g_array_index(extraction->graph->outputs, GraphOutput, output).node);
}

static void add_input(Extraction *extraction, int input) {
    const Node *node = extraction->graph->inputs->pdata[input];
    extraction->buffers[node->id] =
        1 + add_buffer(extraction, BUFFER_INPUT, node->origin, node,
                       &g_array_index(extraction->graph->input_shapes, SymShape, input));
}

static void add_output(Extraction *extraction, int index) {
    const Graph *graph = extraction->graph;
    const GraphOutput *output = &g_array_index(graph->outputs, GraphOutput, graph->operand_count + index);
    const Node *node = node_storage(output->node);
    int buffer = add_buffer(extraction, BUFFER_OUTPUT, output->name, node, &output->shape);
    if (node->kind == NODE_STAGE || (node->operation && !sym_shape_is_empty(&output->shape)))
        extraction->buffers[node->id] = 1 + buffer;
}

static ModelState describe_state(Extraction *extraction, const GraphState *state) {
    const Operation *write = state->write;
    if (!write)
        return (ModelState){state->carried, .axis = -1, .rows = -1, .starts = -1};

    const Node *rows =
        node_storage(g_array_index(extraction->graph->outputs, GraphOutput, write->first_operand).node);
    int buffer = add_buffer(extraction, BUFFER_NEW_ROWS, write->origin, rows, &rows->shape);
    extraction->buffers[rows->id] = 1 + buffer;
    return (ModelState){state->carried, write->write.axis, buffer,
                        write->operand_count > 1 ? extraction_output(extraction, write->first_operand + 1)
                                                 : -1,
                        write->write.placement};
}

static void add_interface(Extraction *extraction) {
    const Graph *graph = extraction->graph;
    OpenSizes open = size_facts_open(graph->arena, &graph->sizes);
    open.typical = graph->typical;
    open.typical_count = graph->typical_count;
    model_set_open_sizes(extraction->builder, &open);

    const GraphState *states = (const GraphState *)graph->states->data;
    bool *is_state_input = ARENA_NEW(graph->arena, bool, graph->inputs->len),
         *is_state_output = ARENA_NEW(graph->arena, bool, graph->outputs->len);
    for (guint s = 0; s < graph->states->len; s++)
        is_state_input[states[s].input] = is_state_output[states[s].output] = true;

    for (int i = 0; i < (int)graph->inputs->len; i++)
        if (!is_state_input[i])
            add_input(extraction, i);
    for (int o = 0; o < (int)graph->outputs->len - graph->operand_count; o++)
        if (!is_state_output[o])
            add_output(extraction, o);
    for (guint s = 0; s < graph->states->len; s++) {
        add_input(extraction, states[s].input);
        add_output(extraction, states[s].output);
    }
    for (guint s = 0; s < graph->states->len; s++)
        model_add_state(extraction->builder, describe_state(extraction, &states[s]));
}

static const TeExpr *load_tensor(const TeExpr *expr, void *context) {
    Extraction *extraction = context;
    if (expr->op != TE_LOAD)
        return expr;
    Node *node = graph_loaded(extraction->graph, expr);
    guint tensor = 0;
    if (node->kind == NODE_CONSTANT || !g_ptr_array_find(extraction->nodes, node, &tensor)) {
        TeKind kind = node->kind == NODE_CONSTANT ? TE_CONST : TE_INPUT;
        tensor = (guint)node_declare(node, extraction->program, kind, NULL);
        extraction->program->tensors[tensor].is_cold = node_is_cache(node_storage(node));
        g_ptr_array_add(extraction->nodes, node);
    }
    return te_load(extraction->program->arena, (int)tensor, expr->type, expr->count, expr->args);
}

/* Two views of one input in a sum of products, such as queries and keys, become two arguments, so that a
 * schedule can pack either. */
static const TeExpr *with_operands_apart(Extraction *extraction, const Node *node, const TeExpr *body) {
    TeProgram *program = extraction->program;
    if (node->stage.reduce_count == 0 || body->op != TE_MUL)
        return body;
    const TeExpr *left = access_before_cast(body->args[0]), *right = access_before_cast(body->args[1]);
    if (left->op != TE_LOAD || right->op != TE_LOAD || left->index != right->index || te_equal(left, right) ||
        program->tensors[right->index].kind != TE_INPUT)
        return body;
    Node *input = extraction->nodes->pdata[right->index];
    int second = node_declare(input, program, TE_INPUT, NULL);
    g_ptr_array_add(extraction->nodes, input);
    right = te_load(program->arena, second, right->type, right->count, right->args);
    return te_binary(program->arena, TE_MUL, body->args[0], te_cast(program->arena, body->type, right));
}

static bool loads_small_weights(const Extraction *extraction, const TeExpr *expr) {
    if (expr->op != TE_LOAD || expr->type != DTYPE_I8 ||
        extraction->program->tensors[expr->index].kind != TE_CONST)
        return false;
    size_t count = 0;
    const int8_t *values =
        g_bytes_get_data(node_storage(extraction->nodes->pdata[expr->index])->data, &count);
    return te_are_small_weights(values, count);
}

static bool has_open_sizes(const Graph *graph) {
    return graph->sizes.symbols->len > 0;
}

/* Only where sizes are open, since the records of models with fixed sizes are stored under keys without it.
 */
static const TeExpr *with_small_weights_marked(const Extraction *extraction, const Node *node,
                                               const TeExpr *body) {
    if (!has_open_sizes(extraction->graph) || node->stage.reduce_count == 0 || body->op != TE_MUL ||
        body->type != DTYPE_I32)
        return body;
    Arena *arena = extraction->program->arena;
    const TeExpr *weight = access_before_cast(body->args[1]);
    if (!loads_small_weights(extraction, weight))
        return body;
    return te_binary(arena, TE_MUL, body->args[0],
                     te_cast(arena, body->type, te_clamp_weight(arena, weight)));
}

/* a + b and b + a are to be one task, so an operand that the group computes goes first. */
static const TeExpr *own_operand_first(const TeProgram *program, const TeTensor *stage) {
    const TeExpr *body = stage->body;
    if (stage->reduce_count > 0 || (body->op != TE_ADD && body->op != TE_MUL) ||
        body->args[0]->op != TE_LOAD || body->args[1]->op != TE_LOAD)
        return body;
    bool swaps = program->tensors[body->args[0]->index].kind != TE_STAGE &&
                 program->tensors[body->args[1]->index].kind == TE_STAGE;
    return swaps ? te_binary(program->arena, body->op, body->args[1], body->args[0]) : body;
}

/* Joins the distinct texts, up to `max` of them. */
static const char *join_distinct(Arena *arena, const GPtrArray *texts, const char *separator, guint max) {
    g_autoptr(GPtrArray) distinct = g_ptr_array_new();
    for (guint i = 0; i < texts->len && distinct->len < max; i++)
        if (texts->pdata[i] &&
            !g_ptr_array_find_with_equal_func(distinct, texts->pdata[i], g_str_equal, NULL))
            g_ptr_array_add(distinct, texts->pdata[i]);
    g_ptr_array_add(distinct, NULL);
    g_autofree char *joined = g_strjoinv(separator, (char **)distinct->pdata);
    return arena_printf(arena, "%s", joined);
}

/* The node's part of its task's name, or null. A pattern's name replaces the labels of its members, and of
 * other nodes with the same labels. */
static const char *word_of(const Node *node, const PatternMatch *match) {
    for (int n = 0; match && n < match->count; n++)
        if (match->nodes[n] == node || g_strcmp0(match->nodes[n]->label, node->label) == 0)
            return node->match ? match->pattern->name : NULL;
    return node->stage.is_padding ? NULL : node->label;
}

static double work_of(const Node *node) {
    return node->stage.is_padding ? 0 : node_points(node) * (1 + node->stage.reduce_count);
}

/* The type of the operator that does most of the group's work. Transposes and copies that a pass has made
 * belong to no operator of the model, and count as Transpose and Identity. */
static const char *operator_of(const Graph *graph, const GSList *stages) {
    const Node *busiest = stages->data;
    for (; stages; stages = stages->next)
        if (work_of(stages->data) > work_of(busiest))
            busiest = stages->data;
    const char *type = g_hash_table_lookup(graph->operators, busiest->origin);
    return g_strcmp0(busiest->label, "transpose") == 0 ? "Transpose" : type ? type : "Identity";
}

static tn_status add_call(Extraction *extraction, const GSList *stages, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GPtrArray) nodes = extraction->nodes = g_ptr_array_new();
    g_autoptr(GPtrArray) labels = g_ptr_array_new();
    g_autoptr(GPtrArray) origins = g_ptr_array_new();
    TeProgram *program = extraction->program = te_program_new(arena);
    const char *operator_type = operator_of(extraction->graph, stages);

    const PatternMatch *match = NULL;
    for (; stages; stages = stages->next) {
        Node *node = stages->data;
        match = node->match ? node->match : match;
        const TeExpr *body = te_rewrite(arena, node->stage.body, load_tensor, extraction);
        body = with_small_weights_marked(extraction, node, with_operands_apart(extraction, node, body));
        int index = node_declare(node, program, TE_STAGE, body);
        TeTensor *stage = &program->tensors[index];
        stage->body = own_operand_first(program, stage);
        stage->is_output = extraction->is_exposed[node->id];
        g_ptr_array_add(nodes, node);
        g_ptr_array_add(labels, (void *)word_of(node, match));
        g_ptr_array_add(origins, (void *)node->origin);
    }

    for (int t = 0; t < program->count; t++)
        program->tensors[t].pitch = node_storage(nodes->pdata[t])->alias.pitch;
    const char *origin = join_distinct(arena, origins, ", ", G_MAXUINT);
    /* The canonical task has none of the ranges that the model gives its sizes, and must do without them. */
    if (te_verify(program, err) != TN_OK ||
        (te_symbols(program).count > 0 && te_verify(te_canonical(arena, program, NULL), err) != TN_OK))
        return error_context(err, "cannot compile the nodes %s", origin);

    int buffers[TE_MAX_TENSORS] = {0};
    for (int t = 0; t < program->count; t++)
        if (te_is_argument(&program->tensors[t]))
            buffers[t] = extraction_buffer(extraction, nodes->pdata[t]);
    const char *name = join_distinct(arena, labels, "_", MAX_NAME_WORDS);
    model_add_call(extraction->builder, program, buffers, *name ? name : "pad", origin, operator_type);
    return TN_OK;
}

Extraction extraction_start(Graph *graph, ModelBuilder *builder, ControlRegion region) {
    Extraction extraction = {graph, builder, region, ARENA_NEW(graph->arena, int, graph->nodes->len),
                             .is_exposed = ARENA_NEW(graph->arena, bool, graph->nodes->len)};
    for (guint i = 0; i < graph->order->len; i++) {
        const Node *node = graph->order->pdata[i];
        for (int k = 0; k < node->input_count; k++)
            if (node->kind == NODE_RESHAPE || node->inputs[k]->group != node->group)
                extraction.is_exposed[node->inputs[k]->id] = true;
    }
    for (guint i = 0; i < graph->outputs->len; i++)
        extraction.is_exposed[node_storage(g_array_index(graph->outputs, GraphOutput, i).node)->id] = true;
    return extraction;
}

typedef struct {
    GSList *stages;
    int epoch;    /* the operations that must run before it */
    int deadline; /* the first that must run after it */
} GroupPlace;

static void lower_deadline(GroupPlace groups[], Node *read, int deadline) {
    if (node_storage(read)->kind == NODE_STAGE)
        groups[node_storage(read)->group].deadline =
            MIN(groups[node_storage(read)->group].deadline, deadline);
}

/* A group reads only earlier ones. */
static GroupPlace *place_groups(const Graph *graph) {
    GroupPlace *groups = ARENA_NEW(graph->arena, GroupPlace, graph->group_count);
    for (int g = 0; g < graph->group_count; g++)
        groups[g].deadline = (int)graph->operations->len;
    for (guint i = graph->order->len; i-- > 0;) {
        Node *node = graph->order->pdata[i];
        if (node->kind != NODE_STAGE)
            continue;
        groups[node->group].stages = g_slist_prepend(groups[node->group].stages, node);
        groups[node->group].epoch = MAX(groups[node->group].epoch, node->epoch);
    }

    for (guint k = 0; k < graph->operations->len; k++) {
        const Operation *operation = graph->operations->pdata[k];
        for (int i = operation->first_operand; i < operation->first_operand + operation->operand_count; i++)
            lower_deadline(groups, g_array_index(graph->outputs, GraphOutput, i).node, (int)k);
    }
    for (int g = graph->group_count - 1; g >= 0; g--)
        for (const GSList *link = groups[g].stages; link; link = link->next)
            for (int k = 0; k < ((const Node *)link->data)->input_count; k++)
                lower_deadline(groups, ((const Node *)link->data)->inputs[k], groups[g].deadline);
    return groups;
}

/* What comes after one operation and before the next. */
typedef struct {
    GQueue conditions, groups;
} Interlude;

/* Groups keep their order, except that those which an operation needs move ahead of it. */
static Interlude *find_interludes(const Graph *graph) {
    Interlude *interludes = ARENA_NEW(graph->arena, Interlude, graph->operations->len + 1);
    for (guint c = 0; c < graph->sizes.conditions->len; c++) {
        SizeCondition *condition = &g_array_index(graph->sizes.conditions, SizeCondition, c);
        int left = graph_size_epoch(graph, condition->left),
            right = graph_size_epoch(graph, condition->right);
        g_queue_push_tail(&interludes[MAX(left, right)].conditions, condition);
    }

    GroupPlace *groups = place_groups(graph);
    for (int g = 0, epoch = 0; g < graph->group_count; g++) {
        epoch = MAX(epoch, groups[g].epoch);
        g_queue_push_tail(&interludes[MIN(epoch, groups[g].deadline)].groups, groups[g].stages);
    }
    return interludes;
}

/* Frees the stages. */
static tn_status add_group(Extraction *extraction, GSList *stages, tn_status status, Error *err) {
    g_autoptr(GSList) computed = NULL;
    for (const GSList *link = stages; link; link = link->next)
        if (!((const Node *)link->data)->is_in_place_concat)
            computed = g_slist_prepend(computed, link->data);
    g_slist_free(stages);
    computed = g_slist_reverse(computed);
    return computed && status == TN_OK ? add_call(extraction, computed, err) : status;
}

tn_status extraction_run(Extraction *extraction, Error *err) {
    const GPtrArray *operations = extraction->graph->operations;
    Interlude *interludes = find_interludes(extraction->graph);
    tn_status status = TN_OK;
    for (guint k = 0; k <= operations->len; k++) {
        while (interludes[k].conditions.length > 0)
            model_add_condition(extraction->builder,
                                *(const SizeCondition *)g_queue_pop_head(&interludes[k].conditions));
        while (interludes[k].groups.length > 0)
            status = add_group(extraction, g_queue_pop_head(&interludes[k].groups), status, err);
        if (k < operations->len && status == TN_OK)
            status = extraction_add_operation(extraction, operations->pdata[k], err);
    }
    return status;
}

tn_status graph_extract_tasks(Graph *graph, Model **model, Error *err) {
    Extraction extraction = extraction_start(graph, model_builder_new(), (ControlRegion){0, size_of(1), 1});
    add_interface(&extraction);
    tn_status status = extraction_run(&extraction, err);

    g_autoptr(Model) result = model_builder_finish(extraction.builder);
    if (status == TN_OK)
        *model = g_steal_pointer(&result);
    return status;
}
