#include "graph/first_trip.h"

#include "graph/access.h"

LoopTrip loop_trip_start(Graph *graph, const LoopRequest *request, Size number) {
    return (LoopTrip){graph,
                      size_facts_simplify(&graph->sizes, number),
                      ARENA_NEW(graph->arena, Node *, request->carried_count),
                      ARENA_NEW(graph->arena, Node *, request->scanned_count),
                      ARENA_NEW(graph->arena, Node *, request->carried_count),
                      ARENA_NEW(graph->arena, Node *, request->stacked_count),
                      size_of(1)};
}

tn_status loop_trip_check_next(const LoopTrip *trip, int k, const Node *like, Error *err) {
    const Node *next = trip->next[k];
    if (next->type == like->type && next->shape.rank == like->shape.rank)
        return TN_OK;

    Arena *arena = trip->graph->arena;
    return error_set(err,
                     "a trip turns its carried value %d from %s%s into %s%s, but type and rank must stay", k,
                     dtype_info(like->type)->name, sym_shape_text(arena, &like->shape),
                     dtype_info(next->type)->name, sym_shape_text(arena, &next->shape));
}

typedef struct {
    const LoopTrip *whole;
    const LoopRequest *request;
    LoopBuilder *build;
    void *context;
    bool may_end;
} SplitTrip;

/* The first trip reads any other tensor as the later ones do, so that both can append to it. */
static bool may_broadcast(const Node *initial, const Node *carried) {
    bool may = initial->shape.rank != carried->shape.rank;
    for (int d = 0; !may && d < initial->shape.rank; d++)
        may |= size_is(initial->shape.dims[d], 1) && !size_is(carried->shape.dims[d], 1);
    return may;
}

/* The results are the next values, the stacked ones, and whether the loop goes on. */
static tn_status build_either(void *context, Graph *graph, int branch, GPtrArray *results, Error *err) {
    SplitTrip *split = context;
    const LoopRequest *request = split->request;
    bool is_first = branch == BRANCH_THEN;
    LoopTrip trip = loop_trip_start(graph, request, is_first ? size_of(0) : split->whole->number);
    for (int k = 0; k < request->carried_count; k++)
        trip.carried[k] =
            graph_capture(graph, is_first && may_broadcast(request->initial[k], split->whole->carried[k])
                                     ? request->initial[k]
                                     : split->whole->carried[k]);
    for (int k = 0; k < request->scanned_count; k++)
        trip.slices[k] = graph_capture(graph, split->whole->slices[k]);
    TRY(split->build(split->context, &trip, err));

    for (int k = 0; k < request->carried_count; k++) {
        TRY(loop_trip_check_next(&trip, k, split->whole->carried[k], err));
        g_ptr_array_add(results, trip.next[k]);
    }
    for (int k = 0; k < request->stacked_count; k++)
        g_ptr_array_add(results, trip.stacked[k]);
    split->may_end |= !size_is(trip.goes_on, 1);
    g_ptr_array_add(
        results, graph_compute(graph, &(SymShape){0}, (Stage){.body = te_size(graph->arena, trip.goes_on)}));
    return TN_OK;
}

tn_status loop_trip_build_apart(LoopTrip *trip, const LoopRequest *request, LoopBuilder *build, void *context,
                                Error *err) {
    Graph *graph = trip->graph;
    SplitTrip split = {trip, request, build, context, false};
    g_autoptr(GPtrArray) results = g_ptr_array_new();
    TRY(graph_branch(graph, size_sub(size_of(1), size_min(trip->number, size_of(1))), build_either, &split,
                     results, err));

    void **result = results->pdata;
    for (int k = 0; k < request->carried_count; k++)
        trip->next[k] = *result++;
    for (int k = 0; k < request->stacked_count; k++)
        trip->stacked[k] = *result++;
    if (split.may_end)
        trip->goes_on = graph_read_size(graph, access_broadcast(graph, *result, 0), size_of(1), size_of(1));
    return size_is_valid(trip->goes_on) ? TN_OK : graph_require_dynamic(graph, err);
}
