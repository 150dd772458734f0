#include "graph/rows.h"

#include "graph/access.h"
#include "graph/operation.h"

Node *rows_join(Graph *graph, Node *first, Node *second) {
    Arena *arena = graph->arena;
    Size count = first->shape.dims[0];
    if (size_is(count, 0) || size_is(second->shape.dims[0], 0))
        return size_is(count, 0) ? second : first;

    const TeExpr *indices[SHAPE_MAX_RANK];
    access_axes(graph, first->shape.rank, indices);
    const TeExpr *is_first = te_binary(arena, TE_LT, indices[0], te_size(arena, count));
    const TeExpr *earlier = access_at(graph, first, indices);
    indices[0] = access_offset(arena, indices[0], size_times(count, -1));

    SymShape shape = first->shape;
    shape.dims[0] = graph_short_size(graph, size_add(count, second->shape.dims[0]));
    Node *whole = graph_compute(
        graph, &shape,
        (Stage){.body = te_select(arena, is_first, earlier, access_at(graph, second, indices))});
    if (whole->kind == NODE_STAGE && whole != first && whole != second) {
        whole->joined[0] = first;
        whole->joined[1] = second;
    }
    return whole;
}

Node *rows_base(Node *node) {
    while (node->joined[0])
        node = node->joined[0];
    return node;
}

Node *rows_appended(Graph *graph, Node *node) {
    SymShape none = node->shape;
    none.dims[0] = size_of(0);
    Node *rows = graph_compute(graph, &none, (Stage){.body = te_number(graph->arena, node->type, 0)});
    for (; node->joined[0]; node = node->joined[0])
        rows = rows_join(graph, node->joined[1], rows);
    return rows;
}
