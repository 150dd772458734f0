#include "graph/graph.h"

#include "graph/access.h"
#include "graph/constant_folding.h"
#include "graph/unrounded.h"
#include "te/scalar.h"

#include <assert.h>
#include <string.h>

static void node_release(void *node) {
    g_clear_pointer(&((Node *)node)->data, g_bytes_unref);
}

Graph *graph_new(void) {
    Arena *arena = arena_new();
    Graph *graph = ARENA_NEW(arena, Graph, 1);
    *graph = (Graph){
        .arena = arena,
        .nodes = g_ptr_array_new_with_free_func(node_release),
        .order = g_ptr_array_new(),
        .inputs = g_ptr_array_new(),
        .outputs = g_array_new(false, false, sizeof(GraphOutput)),
        .operators = g_hash_table_new(NULL, NULL),
        .origin = "",
    };
    return graph;
}

void graph_free(Graph *graph) {
    g_ptr_array_unref(graph->nodes);
    g_ptr_array_unref(graph->order);
    g_ptr_array_unref(graph->inputs);
    g_array_unref(graph->outputs);
    g_hash_table_unref(graph->operators);
    arena_free(graph->arena);
}

static Node *node_new(Graph *graph, NodeKind kind, DType type, const Shape *shape) {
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
    if (node->kind != NODE_STAGE || node->tensor.name || !*name)
        return;
    node->tensor = (ModelTensor){arena_printf(graph->arena, "%s", name), .shape = sym_shape_of(&node->shape)};
    for (int d = 0; d < SHAPE_MAX_RANK; d++)
        node->tensor.order[d] = d;
}

Node *graph_input(Graph *graph, const char *name, DType type, const Shape *shape) {
    Node *node = node_new(graph, NODE_INPUT, type, shape);
    node->origin = arena_printf(graph->arena, "%s", name);
    g_ptr_array_add(graph->inputs, node);
    return node;
}

void graph_output(Graph *graph, const char *name, Node *node) {
    GraphOutput output = {arena_printf(graph->arena, "%s", name), node->shape, node};
    g_array_append_val(graph->outputs, output);
}

Node *graph_constant(Graph *graph, DType type, const Shape *shape, GBytes *data) {
    assert(g_bytes_get_size(data) == shape_bytes(shape, type));
    Node *node = node_new(graph, NODE_CONSTANT, type, shape);
    node->data = data;
    return node;
}

Node *graph_reshape(Graph *graph, Node *source, const Shape *shape) {
    assert(shape_elements(shape) == shape_elements(&source->shape));
    if (shape_equal(shape, &source->shape))
        return source;
    source = node_storage(source);
    if (shape_equal(shape, &source->shape))
        return source;

    Node *node =
        node_new(graph, source->kind == NODE_CONSTANT ? NODE_CONSTANT : NODE_RESHAPE, source->type, shape);
    if (source->kind == NODE_CONSTANT) {
        node->data = g_bytes_ref(source->data);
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

Node *graph_append(Graph *graph, const Shape *shape, Stage stage) {
    Node *node = node_new(graph, NODE_STAGE, stage.body->type, shape);
    node->stage = stage;
    graph_set_body(graph, node, stage.body);
    return node;
}

static Stage without_trivial_axes(Arena *arena, const Shape *shape, Stage stage) {
    const TeExpr *axes[TE_MAX_AXES];
    for (int d = 0; d < shape->rank; d++)
        axes[d] = shape->dims[d] == 1 ? te_index(arena, 0) : te_axis(arena, d);

    Stage result = {.reducer = stage.reducer,
                    .layout = stage.layout,
                    .is_padding = stage.is_padding,
                    .is_softmax_term = stage.is_softmax_term,
                    .is_quantiser = stage.is_quantiser};
    for (int r = 0; r < stage.reduce_count; r++) {
        int64_t extent = stage.reduce_extents[r];
        DType type = stage.body->type;
        if (extent == 0)
            return (Stage){.body = te_literal(arena, type, te_scalar_identity(stage.reducer, type))};
        axes[shape->rank + r] =
            extent == 1 ? te_index(arena, 0) : te_axis(arena, shape->rank + result.reduce_count);
        if (extent > 1)
            result.reduce_extents[result.reduce_count++] = extent;
    }

    result.body = te_substitute(arena, stage.body, axes);
    return result;
}

Node *graph_compute(Graph *graph, const Shape *shape, Stage stage) {
    if (shape_elements(shape) == 0)
        return graph_constant(graph, stage.body->type, shape, g_bytes_new(NULL, 0));
    stage = without_trivial_axes(graph->arena, shape, stage);
    if (stage.reduce_count == 0 && access_is_identity(graph, stage.body, shape))
        return graph_loaded(graph, stage.body);
    Node *node = graph_append(graph, shape, stage);
    GBytes *data = constant_fold(graph, node);
    Node *result = data ? graph_constant(graph, node->type, shape, data) : node;
    result->unrounded = unrounded_stage(graph, node);
    return result;
}

Node *graph_loaded(const Graph *graph, const TeExpr *load) {
    assert(load->op == TE_LOAD);
    return graph->nodes->pdata[load->index];
}

Node *node_storage(Node *node) {
    return node->kind == NODE_RESHAPE ? node->inputs[0] : node;
}

double node_points(const Node *node) {
    double points = (double)shape_elements(&node->shape);
    for (int r = 0; r < node->stage.reduce_count; r++)
        points *= (double)node->stage.reduce_extents[r];
    return points;
}

Scalar node_element(const Node *node, int64_t index) {
    return dtype_load(node->type, g_bytes_get_data(node->data, NULL), index);
}

int node_declare(const Node *node, TeProgram *program, TeKind kind, const TeExpr *body) {
    TeTensor tensor = {.kind = kind, .type = node->type, .shape = sym_shape_of(&node->shape), .body = body};
    tensor.name = arena_printf(program->arena, "t%d", program->count);
    if (kind == TE_STAGE) {
        tensor.reduce_count = node->stage.reduce_count;
        tensor.reducer = node->stage.reducer;
        for (int r = 0; r < tensor.reduce_count; r++)
            tensor.reduce_extents[r] = size_of(node->stage.reduce_extents[r]);
    }
    return te_program_add(program, &tensor);
}

typedef struct {
    Arena *arena;
    const Node *node;
} Numbering;

static const TeExpr *number_by_input(const TeExpr *expr, void *context) {
    const Numbering *numbering = context;
    if (expr->op != TE_LOAD)
        return expr;
    int position = 0;
    while (numbering->node->inputs[position]->id != expr->index)
        position++;
    return te_load(numbering->arena, position, expr->type, expr->count, expr->args);
}

TeProgram *node_program(Arena *arena, const Node *node) {
    TeProgram *program = te_program_new(arena);
    for (int i = 0; i < node->input_count; i++)
        node_declare(node->inputs[i], program, TE_INPUT, NULL);
    const TeExpr *body = te_rewrite(arena, node->stage.body, number_by_input, &(Numbering){arena, node});
    int result = node_declare(node, program, TE_STAGE, body);
    program->tensors[result].is_output = true;
    return program;
}
