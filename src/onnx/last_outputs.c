#include "onnx/last_outputs.h"

#include "graph/access.h"

static GraphOutput *find_output(const Graph *graph, const char *name) {
    GraphOutput *outputs = &g_array_index(graph->outputs, GraphOutput, graph->operand_count), *found = NULL;
    for (int o = (int)graph->outputs->len - graph->operand_count - 1; o >= 0; o--)
        found = g_str_equal(outputs[o].name, name) ? &outputs[o] : found;
    for (guint s = 0; s < graph->states->len; s++)
        if (found == &outputs[g_array_index(graph->states, GraphState, s).output])
            return NULL;
    return found;
}

static tn_status slice_output(Graph *graph, const char *name, Error *err) {
    GraphOutput *output = find_output(graph, name);
    if (!output) {
        error_format(err, "--last names \"%s\", which is a state, or is not among the model's outputs", name);
        return error_hint(err, "`tuned info`, which lists them");
    }

    SymShape shape = output->node->shape;
    int axis = shape.rank - 2;
    graph_begin_operator(graph, name, "--last");
    if (axis < 0 || !graph_require_at_most(graph, size_of(1), shape.dims[axis]))
        return error_set(
            err,
            "--last needs an output of the shape [..., positions, features] with a position, and \"%s\" is %s",
            name, sym_shape_text(graph->arena, &shape));
    if (size_is(shape.dims[axis], 1))
        return TN_OK;

    const TeExpr *indices[SHAPE_MAX_RANK];
    access_axes(graph, shape.rank, indices);
    indices[axis] = te_size(graph->arena, size_plus(shape.dims[axis], -1));
    shape.dims[axis] = size_of(1);
    graph->label = "slice";
    Node *row = graph_compute(graph, &shape, (Stage){.body = access_at(graph, output->node, indices)});
    *output = (GraphOutput){output->name, row->shape, row};
    return TN_OK;
}

tn_status last_outputs_slice(Graph *graph, char *const names[], Error *err) {
    for (; names && *names; names++)
        TRY(slice_output(graph, *names, err));
    return TN_OK;
}
