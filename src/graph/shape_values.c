#include "graph/shape_values.h"

#include "graph/closed_size.h"

/* Together these keep the stage's body below TE_MAX_EXPR_SIZE. */
enum { MAX_ELEMENTS = 48, MAX_ELEMENT_SIZE = 48 };
/* A scatter into a shape compares each element with each update. */
enum { MAX_POINTS = 256 };
enum { MAX_TRACED_STAGES = 64 };

static const TeExpr *const *elements_of(const Node *node) {
    return node->kind == NODE_RESHAPE ? (sym_shape_is_fixed(&node->shape) ? node->inputs[0]->elements : NULL)
                                      : node->elements;
}

bool shape_values_are_known(const Node *node) {
    return node->kind == NODE_CONSTANT || elements_of(node);
}

const TeExpr *shape_values_element(Graph *graph, const Node *node, int64_t index) {
    if (node->kind == NODE_CONSTANT)
        return te_literal(graph->arena, node->type, node_element(node, index));
    return elements_of(node)[index];
}

static Node *as_constant(Graph *graph, DType type, const SymShape *shape, const TeExpr *const elements[]) {
    size_t bytes = (size_t)size_value(sym_shape_bytes(shape, type));
    void *values = g_malloc(bytes);
    for (int64_t i = size_value(sym_shape_elements(shape)) - 1; i >= 0; i--)
        dtype_store(type, values, i, elements[i]->value);
    return graph_constant(graph, type, shape, g_bytes_new_take(values, bytes));
}

Node *shape_values_new(Graph *graph, DType type, const SymShape *shape, const TeExpr *const elements[]) {
    Arena *arena = graph->arena;
    int64_t count = size_value(sym_shape_elements(shape));
    bool are_literals = true;
    for (int64_t i = 0; i < count; i++)
        are_literals &= elements[i]->op == TE_LITERAL;
    if (are_literals)
        return as_constant(graph, type, shape, elements);

    const TeExpr *position = te_index(arena, 0), *body = elements[count - 1];
    for (int d = 0; d < shape->rank; d++)
        if (!size_is(shape->dims[d], 1))
            position =
                te_binary(arena, TE_ADD, te_binary(arena, TE_MUL, position, te_size(arena, shape->dims[d])),
                          te_axis(arena, d));
    for (int64_t i = count - 2; i >= 0; i--)
        body = te_select(arena, te_binary(arena, TE_EQ, position, te_index(arena, i)), elements[i], body);

    Node *node = graph_append(graph, shape, (Stage){.body = body});
    node->elements = arena_copy(arena, (const void *)elements, (size_t)count * sizeof(TeExpr *));
    return node;
}

/* -1 unless the indices are numbers inside the node. */
static int64_t position_at(const Node *node, const TeExpr *const indices[]) {
    if (!sym_shape_is_fixed(&node->shape))
        return -1;
    int64_t position = 0;
    for (int d = 0; d < node->shape.rank; d++) {
        int64_t index = indices[d]->value.integer, length = size_value(node->shape.dims[d]);
        if (indices[d]->op != TE_LITERAL || index < 0 || index >= length)
            return -1;
        position = position * length + index;
    }
    return position;
}

static const TeExpr *element_at(Graph *graph, const Node *node, const TeExpr *const indices[]) {
    int64_t position = position_at(node, indices);
    return position < 0 ? NULL : shape_values_element(graph, node, position);
}

/* Null if a load cannot be resolved. The branch that a select does not take may hold such loads. */
static const TeExpr *closed_at(Graph *graph, const TeExpr *expr, const int64_t point[]) {
    if (expr->count == 0 && expr->op != TE_LOAD)
        return expr->op == TE_AXIS ? te_index(graph->arena, point[expr->index]) : expr;

    const TeExpr *args[SHAPE_MAX_RANK] = {expr, expr, expr};
    for (int i = 0; i < expr->count; i++) {
        if (!(args[i] = closed_at(graph, expr->args[i], point)))
            return NULL;
        if (expr->op == TE_SELECT && args[0]->op == TE_LITERAL)
            return closed_at(graph, expr->args[args[0]->value.integer ? 1 : 2], point);
    }
    return expr->op == TE_LOAD ? element_at(graph, graph_loaded(graph, expr), args)
                               : te_with_arguments(graph->arena, expr, args);
}

/* Counts through the axes from `first` up to `end`. False after the last point, which leaves them at 0. */
static bool next_point(const Node *stage, int first, int end, int64_t point[]) {
    for (int axis = end - 1; axis >= first; axis--) {
        if (++point[axis] < size_value(node_axis_extent(stage, axis)))
            return true;
        point[axis] = 0;
    }
    return false;
}

static const TeExpr *fold_element(Graph *graph, const Node *stage, int64_t point[]) {
    const TeExpr *total = NULL;
    do {
        const TeExpr *term = closed_at(graph, stage->stage.body, point);
        if (!term)
            return NULL;
        total =
            closed_simplify(graph, total ? te_binary(graph->arena, stage->stage.reducer, total, term) : term);
        if (total->size > MAX_ELEMENT_SIZE)
            return NULL;
    } while (next_point(stage, stage->shape.rank, stage->shape.rank + stage->stage.reduce_count, point));
    return total;
}

Node *shape_values_fold(Graph *graph, const Node *stage) {
    bool has_size = stage->stage.body->has_size;
    for (int i = 0; i < stage->input_count; i++) {
        if (!shape_values_are_known(stage->inputs[i]))
            return NULL;
        has_size |= stage->inputs[i]->kind != NODE_CONSTANT;
    }
    if (!has_size || !node_has_fixed_axes(stage) || node_points(stage) > MAX_POINTS ||
        node_element_count(stage) > MAX_ELEMENTS)
        return NULL;

    const TeExpr **elements = ARENA_NEW(graph->arena, const TeExpr *, node_element_count(stage));
    int64_t point[TE_MAX_AXES] = {0};
    for (int64_t i = 0, count = node_element_count(stage); i < count; i++) {
        if (!(elements[i] = fold_element(graph, stage, point)))
            return NULL;
        next_point(stage, 0, stage->shape.rank, point);
    }
    return shape_values_new(graph, stage->type, &stage->shape, elements);
}

static const TeExpr *load_element(const TeExpr *load, void *graph) {
    const Node *node = load->op == TE_LOAD ? graph_loaded(graph, load) : NULL;
    const TeExpr *element = node && elements_of(node) ? element_at(graph, node, load->args) : NULL;
    return element ? element : load;
}

const TeExpr *shape_values_inline(Graph *graph, const TeExpr *body) {
    return te_rewrite(graph->arena, body, load_element, graph);
}

typedef struct {
    Graph *graph;
    int stages_left;
} Tracer;

static const TeExpr *trace_element(Tracer *tracer, const Node *node, int64_t index);

static const TeExpr *trace_load(const TeExpr *expr, void *context) {
    Tracer *tracer = context;
    int64_t position = shape_values_position(tracer->graph, expr);
    return position < 0 ? expr : trace_element(tracer, graph_loaded(tracer->graph, expr), position);
}

static const TeExpr *trace_element(Tracer *tracer, const Node *node, int64_t index) {
    Arena *arena = tracer->graph->arena;
    if (shape_values_are_known(node))
        return shape_values_element(tracer->graph, node, index);
    if (node->kind == NODE_RESHAPE && sym_shape_is_fixed(&node->inputs[0]->shape))
        return trace_element(tracer, node->inputs[0], index);

    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = node->shape.rank - 1; d >= 0; index /= size_value(node->shape.dims[d--]))
        indices[d] = te_index(arena, index % size_value(node->shape.dims[d]));
    if (node->kind == NODE_STAGE && node->stage.reduce_count == 0 &&
        node_element_count(node) <= MAX_ELEMENTS && tracer->stages_left-- > 0) {
        const TeExpr *element =
            te_rewrite(arena, te_substitute(arena, node->stage.body, indices), trace_load, tracer);
        if (element->size <= MAX_ELEMENT_SIZE)
            return element;
    }
    return te_load(arena, node->id, node->type, node->shape.rank, indices);
}

const TeExpr *shape_values_trace(Graph *graph, const Node *node, int64_t index) {
    return trace_element(&(Tracer){graph, MAX_TRACED_STAGES}, node, index);
}

int64_t shape_values_position(const Graph *graph, const TeExpr *expr) {
    return expr->op == TE_LOAD ? position_at(graph_loaded(graph, expr), expr->args) : -1;
}
