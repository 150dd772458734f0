#include "graph/graph.h"

#include "graph/access.h"
#include "graph/constant_folding.h"
#include "graph/operation.h"
#include "graph/shape_values.h"
#include "graph/unrounded.h"
#include "te/scalar.h"

#include <assert.h>
#include <math.h>
#include <string.h>

static void node_release(void *node) {
    g_clear_pointer(&((Node *)node)->data, g_bytes_unref);
}

static Graph *graph_in(Arena *arena) {
    Graph *graph = ARENA_NEW(arena, Graph, 1);
    *graph = (Graph){
        .arena = arena,
        .nodes = g_ptr_array_new_with_free_func(node_release),
        .order = g_ptr_array_new(),
        .inputs = g_ptr_array_new(),
        .input_shapes = g_array_new(false, false, sizeof(SymShape)),
        .sizes = size_facts_start(),
        .outputs = g_array_new(false, false, sizeof(GraphOutput)),
        .states = g_array_new(false, false, sizeof(GraphState)),
        .origin = "",
        .known_nodes = g_hash_table_new(g_str_hash, g_str_equal),
        .operations = g_ptr_array_new_with_free_func(operation_free),
        .known_operations = g_hash_table_new(g_str_hash, g_str_equal),
        .epochs = g_hash_table_new(NULL, NULL),
        .stretchable = g_hash_table_new(g_str_hash, g_str_equal),
        .inherited = g_array_new(false, false, sizeof(Size)),
        .captures = g_hash_table_new(NULL, NULL),
    };
    return graph;
}

int graph_new_scope(Graph *graph) {
    return graph->outer ? graph_new_scope(graph->outer) : ++graph->scope_count;
}

Graph *graph_new(void) {
    Graph *graph = graph_in(arena_new());
    graph->operators = g_hash_table_new(NULL, NULL);
    graph->sizes.scope = graph_new_scope(graph);
    return graph;
}

Graph *graph_new_inside(Graph *outer) {
    Graph *graph = graph_in(outer->arena);
    graph->outer = outer;
    graph->operators = g_hash_table_ref(outer->operators);
    graph->sizes.scope = graph_new_scope(outer);
    graph->sizes.is_inner = true;
    graph->source_bytes = outer->source_bytes;
    graph->patterns = outer->patterns;
    graph->is_bf16 = outer->is_bf16;
    graph->rounds_to_int8 = outer->rounds_to_int8;
    return graph;
}

void graph_free(Graph *graph) {
    g_ptr_array_unref(graph->nodes);
    g_ptr_array_unref(graph->order);
    g_ptr_array_unref(graph->inputs);
    g_array_unref(graph->input_shapes);
    g_array_unref(graph->outputs);
    g_array_unref(graph->states);
    g_hash_table_unref(graph->known_nodes);
    size_facts_clear(&graph->sizes);
    g_hash_table_unref(graph->operators);
    g_ptr_array_unref(graph->operations);
    g_hash_table_unref(graph->known_operations);
    g_hash_table_unref(graph->epochs);
    g_hash_table_unref(graph->stretchable);
    g_array_unref(graph->inherited);
    g_hash_table_unref(graph->captures);
    if (!graph->outer)
        arena_free(graph->arena);
}

void graph_restart(Graph *graph) {
    g_ptr_array_set_size(graph->nodes, 0);
    g_ptr_array_set_size(graph->inputs, 0);
    g_array_set_size(graph->input_shapes, 0);
    g_array_set_size(graph->outputs, 0);
    g_array_set_size(graph->states, 0);
    g_hash_table_remove_all(graph->known_nodes);
    g_ptr_array_set_size(graph->operations, 0);
    g_hash_table_remove_all(graph->known_operations);
    g_hash_table_remove_all(graph->epochs);
    g_hash_table_remove_all(graph->stretchable);
    g_hash_table_remove_all(graph->captures);
    if (!graph->outer)
        g_hash_table_remove_all(graph->operators);
    graph->operand_count = 0;
    graph->has_contradiction = false;
    graph->folded_bytes = graph->folded_work = 0;
    graph->origin = "";
    graph->label = NULL;
}

static Node *node_new(Graph *graph, NodeKind kind, DType type, const SymShape *shape) {
    Node *node = ARENA_NEW(graph->arena, Node, 1);
    *node = (Node){.kind = kind, .id = (int)graph->nodes->len, .type = type, .shape = *shape};
    node->origin = graph->origin;
    node->label = graph->label;
    g_ptr_array_add(graph->nodes, node);
    return node;
}

void graph_begin_operator(Graph *graph, const char *name, const char *type) {
    graph->origin = arena_printf(graph->arena, "%s", name);
    g_hash_table_insert(graph->operators, (char *)graph->origin, arena_printf(graph->arena, "%s", type));
}

void graph_name_tensor(Graph *graph, Node *node, const char *name) {
    if (node->unrounded)
        graph_name_tensor(graph, node->unrounded, name);
    if ((node->kind != NODE_STAGE && !node->operation) || node->tensor.name || !*name)
        return;
    node->tensor = (ModelTensor){arena_printf(graph->arena, "%s", name), .shape = node->shape};
    for (int d = 0; d < SHAPE_MAX_RANK; d++)
        node->tensor.order[d] = d;
}

const char *graph_describe_origin(Graph *graph) {
    const char *type = g_hash_table_lookup(graph->operators, graph->origin);
    return arena_printf(graph->arena, "node \"%s\" (%s)", graph->origin, type ? type : "Identity");
}

static const char *reason_for(Graph *graph, Size a, Size b) {
    if (a.terms == b.terms)
        return NULL; /* it is decided at once */
    return arena_printf(graph->arena, "%s requires it", graph_describe_origin(graph));
}

bool graph_require_equal_or(Graph *graph, Size a, Size b, const char *fault) {
    const char *reason = reason_for(graph, a, b);
    if (reason && fault)
        reason = arena_printf(graph->arena, "%s; %s", reason, fault);
    bool is_possible = size_facts_require_equal(&graph->sizes, a, b, reason);
    graph->has_contradiction |= !is_possible;
    return is_possible;
}

bool graph_require_equal(Graph *graph, Size a, Size b) {
    return graph_require_equal_or(graph, a, b, NULL);
}

bool graph_require_at_most(Graph *graph, Size a, Size b) {
    bool is_possible =
        size_at_most(a, b) || size_facts_require_at_most(&graph->sizes, a, b, reason_for(graph, a, b));
    graph->has_contradiction |= !is_possible;
    return is_possible;
}

bool graph_may_define_sizes(const Graph *graph) {
    return isfinite(graph->folded_work) && g_hash_table_size(graph->epochs) < MAX_DYNAMIC_SIZES;
}

tn_status graph_require_dynamic(const Graph *graph, Error *err) {
    if (graph_may_define_sizes(graph))
        return TN_OK;
    error_format(err, "the model has more than the limit of %d sizes that depend on data", MAX_DYNAMIC_SIZES);
    return error_hint(err, "export it with a Loop in place of repeated nodes");
}

bool graph_checks_late(const Graph *graph, Size size) {
    return graph->outer ? !size_is_fixed(size) : size_is_dynamic(size);
}

Node *graph_opaque(Graph *graph, const TensorType *type) {
    SymShape simple = size_facts_simplify_shape(&graph->sizes, &type->shape);
    return node_new(graph, NODE_INPUT, type->type, &simple);
}

Node *graph_input(Graph *graph, const char *name, DType type, const SymShape *shape) {
    Node *node = graph_opaque(graph, &(TensorType){type, *shape});
    g_array_append_vals(graph->input_shapes, shape, 1);
    node->origin = arena_printf(graph->arena, "%s", name);
    g_ptr_array_add(graph->inputs, node);
    return node;
}

void graph_output(Graph *graph, const char *name, Node *node) {
    GraphOutput output = {arena_printf(graph->arena, "%s", name), node->shape, .node = node};
    g_array_append_val(graph->outputs, output);
}

Node *graph_constant(Graph *graph, DType type, const SymShape *shape, GBytes *data) {
    assert(size_is(sym_shape_bytes(shape, type), (int64_t)g_bytes_get_size(data)));
    Node *node = node_new(graph, NODE_CONSTANT, type, shape);
    node->data = data;
    return node;
}

/* Open sizes may be equal only under a condition. */
static bool can_hold_same_elements(const SymShape *a, const SymShape *b) {
    Size first = sym_shape_elements(a), second = sym_shape_elements(b);
    return !size_is_fixed(first) || !size_is_fixed(second) || size_equal(first, second);
}

Node *graph_reshape(Graph *graph, Node *source, const SymShape *given) {
    assert(can_hold_same_elements(given, &source->shape) ||
           graph->sizes.replaced->len + graph->sizes.symbols->len > 0);
    SymShape simple = size_facts_simplify_shape(&graph->sizes, given);
    const SymShape *shape = &simple;
    if (sym_shape_equal(shape, &source->shape))
        return source;
    source = node_storage(source);
    if (sym_shape_equal(shape, &source->shape))
        return source;

    /* No sizes meet the conditions of a model in which the counts differ, so any values will do. */
    if (sym_shape_is_empty(shape) || sym_shape_is_empty(&source->shape) ||
        !can_hold_same_elements(shape, &source->shape))
        return graph_compute(graph, shape, (Stage){.body = te_number(graph->arena, source->type, 0)});
    if (source->kind == NODE_CONSTANT && !sym_shape_is_fixed(shape))
        source = graph_append(graph, &source->shape,
                              (Stage){.body = access_broadcast(graph, source, source->shape.rank)});

    Node *node =
        node_new(graph, source->kind == NODE_CONSTANT ? NODE_CONSTANT : NODE_RESHAPE, source->type, shape);
    if (source->kind == NODE_CONSTANT) {
        node->data = g_bytes_ref(source->data);
        node->is_in_place = source->is_in_place;
    } else {
        node->inputs = arena_copy(graph->arena, &source, sizeof(Node *));
        node->input_count = 1;
    }
    node->unrounded = source->unrounded ? graph_reshape(graph, source->unrounded, shape) : NULL;
    return node;
}

static int count_loads(const TeExpr *expr) {
    int count = expr->op == TE_LOAD;
    for (int i = 0; expr->has_load && i < expr->count; i++)
        count += count_loads(expr->args[i]);
    return count;
}

static void collect_loads(const Graph *graph, Node *node, const TeExpr *expr) {
    for (int i = 0; expr->has_load && i < expr->count; i++)
        collect_loads(graph, node, expr->args[i]);
    if (expr->op != TE_LOAD)
        return;
    node->loads[node->load_count++] = expr;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]->id == expr->index)
            return;
    node->inputs[node->input_count++] = graph_loaded(graph, expr);
}

void graph_set_body(Graph *graph, Node *node, const TeExpr *body) {
    int count = count_loads(body);
    node->stage.body = body;
    node->loads = ARENA_NEW(graph->arena, const TeExpr *, count);
    node->inputs = ARENA_NEW(graph->arena, Node *, count);
    node->load_count = node->input_count = 0;
    collect_loads(graph, node, body);
}

Node *graph_append(Graph *graph, const SymShape *shape, Stage stage) {
    Node *node = node_new(graph, NODE_STAGE, stage.body->type, shape);
    node->stage = stage;
    graph_set_body(graph, node, stage.body);
    return node;
}

static Stage without_trivial_axes(Graph *graph, const SymShape *shape, Stage stage) {
    Arena *arena = graph->arena;
    const TeExpr *axes[TE_MAX_AXES];
    for (int d = 0; d < shape->rank; d++)
        axes[d] = size_is(shape->dims[d], 1) ? te_index(arena, 0) : te_axis(arena, d);

    Stage result = {.reducer = stage.reducer,
                    .layout = stage.layout,
                    .is_padding = stage.is_padding,
                    .is_softmax_term = stage.is_softmax_term,
                    .is_quantiser = stage.is_quantiser};
    for (int r = 0; r < stage.reduce_count; r++) {
        Size extent = size_facts_simplify(&graph->sizes, stage.reduce_extents[r]);
        DType type = stage.body->type;
        if (size_at_most(extent, size_of(0)))
            return (Stage){.body = te_literal(arena, type, te_scalar_identity(stage.reducer, type))};
        axes[shape->rank + r] =
            size_is(extent, 1) ? te_index(arena, 0) : te_axis(arena, shape->rank + result.reduce_count);
        if (!size_is(extent, 1))
            result.reduce_extents[result.reduce_count++] = extent;
    }

    result.body = te_substitute(arena, stage.body, axes);
    return result;
}

Node *graph_compute(Graph *graph, const SymShape *given, Stage stage) {
    SymShape shape = size_facts_simplify_shape(&graph->sizes, given);
    if (sym_shape_is_empty(&shape))
        return graph_constant(graph, stage.body->type, &shape, g_bytes_new(NULL, 0));
    stage = without_trivial_axes(graph, &shape, stage);
    if (stage.reduce_count == 0 && access_is_identity(graph, stage.body, &shape))
        return graph_loaded(graph, stage.body);

    stage.body = shape_values_inline(graph, stage.body);
    Node *node = graph_append(graph, &shape, stage);
    GBytes *data = constant_fold(graph, node);
    Node *result = data ? graph_constant(graph, node->type, &shape, data) : shape_values_fold(graph, node);
    result = result ? result : node;
    result->unrounded = unrounded_stage(graph, node);
    return result;
}

Node *graph_loaded(const Graph *graph, const TeExpr *load) {
    assert(load->op == TE_LOAD);
    return graph->nodes->pdata[load->index];
}
