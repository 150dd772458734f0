#include "graph/passes/axis_split.h"

#include "graph/access.h"

typedef struct {
    Graph *graph;
    AxisSplit split;
    const TeExpr *index; /* of the whole dimension, from the two axes */
} AxisSplitter;

bool axis_split_fits(AxisSplit split, const SymShape *shape) {
    return split.axis < shape->rank && shape->rank < SHAPE_MAX_RANK &&
           size_equal(shape->dims[split.axis], size_mul(split.outer, split.inner));
}

SymShape axis_split_shape(AxisSplit split, const SymShape *shape) {
    SymShape result = {.rank = shape->rank + 1};
    for (int d = 0; d < shape->rank; d++)
        result.dims[d + (d > split.axis)] = shape->dims[d];
    result.dims[split.axis] = split.outer;
    result.dims[split.axis + 1] = split.inner;
    return result;
}

static const TeExpr *load_apart(const TeExpr *load, void *context) {
    const AxisSplitter *splitter = context;
    Graph *graph = splitter->graph;
    if (load->op != TE_LOAD)
        return load;

    Node *source = graph_loaded(graph, load);
    AxisSplit own = splitter->split;
    for (own.axis = 0; own.axis < load->count && !te_equal(load->args[own.axis], splitter->index);)
        own.axis++;
    if (!axis_split_fits(own, &source->shape))
        return load;

    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < load->count; d++)
        indices[d + (d > own.axis)] = load->args[d];
    indices[own.axis] = te_axis(graph->arena, splitter->split.axis);
    indices[own.axis + 1] = te_axis(graph->arena, splitter->split.axis + 1);
    SymShape shape = axis_split_shape(own, &source->shape);
    return access_at(graph, graph_reshape(graph, source, &shape), indices);
}

Node *axis_split_stage(Graph *graph, const Node *node, AxisSplit split) {
    Arena *arena = graph->arena;
    const TeExpr *first = te_binary(arena, TE_MUL, te_axis(arena, split.axis), te_size(arena, split.inner));
    AxisSplitter splitter = {graph, split, te_binary(arena, TE_ADD, first, te_axis(arena, split.axis + 1))};
    const TeExpr *axes[TE_MAX_AXES] = {0};
    for (int axis = 0; axis < node->shape.rank + node->stage.reduce_count; axis++)
        axes[axis] = axis == split.axis ? splitter.index : te_axis(arena, axis + (axis > split.axis));

    graph_resume_operator(graph, node);
    Stage stage = node->stage;
    stage.body = te_rewrite(arena, te_substitute(arena, stage.body, axes), load_apart, &splitter);
    SymShape shape = axis_split_shape(split, &node->shape);
    Node *apart = graph_append(graph, &shape, stage);
    return node_is_verified(apart) ? apart : NULL;
}
