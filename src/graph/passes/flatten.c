#include "graph/passes/flatten.h"

#include "graph/access.h"

/* The first of the trailing dimensions that hold `length` elements. -1 if there are none such, or if the
 * dimensions before them are not the outermost in memory, in order. */
static int first_merged(const SymShape *shape, const int order[], int64_t length) {
    int first = shape->rank;
    int64_t merged = 1;
    while (first > 0 && merged < length && size_is_fixed(shape->dims[first - 1]))
        merged *= size_value(shape->dims[--first]);
    for (int i = 0, last = -1; i < shape->rank; i++) {
        int place = MIN(order[i], first);
        if (size_is(shape->dims[order[i]], 1))
            continue;
        if (place < last)
            return -1;
        last = place;
    }
    return merged == length ? first : -1;
}

/* The matrix `weights` as [summed, other], with dimension `summed` in the order of the source's dimensions
 * from `first` on. */
static Node *reorder(Graph *graph, Node *weights, int summed, const SymShape *source, const int order[],
                     int first) {
    SymShape split = {.rank = source->rank - first + 1};
    SymShape result = {2, {weights->shape.dims[summed], weights->shape.dims[!summed]}};
    int moves[SHAPE_MAX_RANK] = {0}, count = 0;
    for (int i = 0; i < source->rank; i++) {
        if (order[i] < first)
            continue;
        moves[count] = summed + order[i] - first;
        split.dims[moves[count++]] = source->dims[order[i]];
    }
    moves[count] = summed ? 0 : count;
    split.dims[moves[count]] = result.dims[1];
    return graph_reshape(graph, access_transpose(graph, graph_reshape(graph, weights, &split), moves),
                         &result);
}

bool flatten_absorb(Graph *graph, const Node *reshape, const int order[]) {
    Node *dense = reshape->reader;
    Contraction product;
    if (reshape->reader_count != 1 || !dense || !access_contraction(graph, dense, &product) ||
        !access_is_plain(graph, product.data) || product.weights->count != 2)
        return false;

    const SymShape *source = &reshape->inputs[0]->shape;
    const TeExpr *axis = product.data->args[product.data->count - 1];
    Size length = reshape->shape.dims[reshape->shape.rank - 1];
    int first = size_is_fixed(length) ? first_merged(source, order, size_value(length)) : -1;
    int summed = te_equal(product.weights->args[1], axis);
    Node *weights = graph_loaded(graph, product.weights);
    if (first < 0 || source->rank - first >= SHAPE_MAX_RANK || axis->op != TE_AXIS ||
        axis->index < dense->shape.rank || !te_equal(product.weights->args[summed], axis) ||
        !size_equal(weights->shape.dims[summed], length))
        return false;

    const TeExpr *load = access_at(graph, reorder(graph, weights, summed, source, order, first),
                                   (const TeExpr *[]){axis, product.weights->args[!summed]});
    graph_set_body(graph, dense,
                   te_binary(graph->arena, TE_MUL, te_cast(graph->arena, dense->type, product.data),
                             te_cast(graph->arena, dense->type, load)));
    return true;
}
