/* The body is first built for the shapes that the carried tensors start with. Each dimension that a trip then
 * changes becomes a size of the loop's own, and the body is built again. */
#include "graph/control_flow.h"
#include "graph/open_sizes.h"

/* For a loop that may end early, and whose limit says little. */
enum { GUESSED_TRIPS = 16, MAX_CREDIBLE_TRIPS = 1024 };

typedef struct {
    Graph *graph;
    const LoopRequest *request;
    LoopBuilder *build;
    void *context;
    int scope;
    GArray *sizes;    /* of LoopSize; the first counts the trips */
    SymShape *shapes; /* of the carried tensors as a trip finds them */
    Graph *body;
    LoopTrip trip;
} LoopDraft;

static void draft_clear(LoopDraft *draft) {
    g_array_unref(draft->sizes);
    g_clear_pointer(&draft->body, graph_free);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(LoopDraft, draft_clear)

static LoopSize *size_at(const LoopDraft *draft, guint s) {
    return &g_array_index(draft->sizes, LoopSize, s);
}

static Size add_size(LoopDraft *draft, const char *role, Size first, Size bound, int64_t typical) {
    Graph *graph = draft->graph;
    const char *name = arena_printf(graph->arena, "%s#%d.%u", role, draft->scope, draft->sizes->len);
    Size symbol = size_of_symbol((SizeSymbol){name, 0, SHAPE_MAX_ELEMENTS, typical, draft->scope});
    LoopSize size = {
        {symbol, symbol, bound, size_of(typical), graph_describe_origin(graph), NULL, 0}, first, symbol};
    g_array_append_val(draft->sizes, size);
    return symbol;
}

static SymShape slice_shape(const SymShape *shape) {
    SymShape slice = {.rank = shape->rank - 1};
    for (int d = 0; d < slice.rank; d++)
        slice.dims[d] = shape->dims[d + 1];
    return slice;
}

static SymShape stacked_shape(Size count, const SymShape *slice) {
    SymShape shape = {slice->rank + 1, {count}};
    for (int d = 0; d < slice->rank; d++)
        shape.dims[d + 1] = slice->dims[d];
    return shape;
}

static LoopTrip trip_start(Graph *graph, const LoopRequest *request, Size number) {
    return (LoopTrip){graph,
                      size_facts_simplify(&graph->sizes, number),
                      ARENA_NEW(graph->arena, Node *, request->carried_count),
                      ARENA_NEW(graph->arena, Node *, request->scanned_count),
                      ARENA_NEW(graph->arena, Node *, request->carried_count),
                      ARENA_NEW(graph->arena, Node *, request->stacked_count),
                      size_of(1)};
}

static tn_status check_stacked(const LoopRequest *request, const LoopTrip *trip, Error *err) {
    for (int k = 0; k < request->stacked_count; k++) {
        if (trip->stacked[k]->shape.rank == SHAPE_MAX_RANK)
            return error_set(err, "the rank of its stacked value %d would be above the limit of %d", k,
                             SHAPE_MAX_RANK);
        SymShape shape = stacked_shape(
            size_is_fixed(request->trips) && size_is(trip->goes_on, 1) ? request->trips : size_of(1),
            &trip->stacked[k]->shape);
        TRY(sym_shape_check(&shape, err));
    }
    return TN_OK;
}

static tn_status walk_trip(void *context, Graph *body, Error *err) {
    LoopDraft *draft = context;
    const LoopRequest *request = draft->request;
    Size number = size_at(draft, 0)->size.symbol;
    int64_t most = size_is_valid(request->trips) ? size_bounds(request->trips).high : INT64_MAX;
    if (most > 0 && most <= SHAPE_MAX_ELEMENTS)
        graph_require_at_most(body, number, size_of(most - 1));

    LoopTrip *trip = &draft->trip;
    *trip = trip_start(body, request, number);
    for (int k = 0; k < request->carried_count; k++)
        trip->carried[k] = graph_input(body, body->origin, request->initial[k]->type, &draft->shapes[k]);
    for (int k = 0; k < request->scanned_count; k++) {
        SymShape shape = slice_shape(&request->scanned[k]->shape);
        shape = size_facts_simplify_shape(&draft->graph->sizes, &shape);
        trip->slices[k] = graph_input(body, body->origin, request->scanned[k]->type, &shape);
    }
    return draft->build(draft->context, trip, err);
}

static tn_status build_body(LoopDraft *draft, Error *err) {
    g_autofree Size *symbols = g_new(Size, draft->sizes->len);
    for (guint s = 0; s < draft->sizes->len; s++)
        symbols[s] = size_at(draft, s)->size.symbol;
    g_clear_pointer(&draft->body, graph_free);
    draft->body = body_new(draft->graph, symbols, (int)draft->sizes->len);
    return body_build(draft->body, walk_trip, draft, err);
}

/* Its position among the loop's sizes, or 0. */
static guint find_size(const LoopDraft *draft, Size size) {
    guint s = draft->sizes->len - 1;
    while (s > 0 && !size_equal(size_at(draft, s)->size.symbol, size))
        s--;
    return s;
}

static tn_status check_next(LoopDraft *draft, int k, Error *err) {
    Node **next = &draft->trip.next[k];
    const Node *carried = draft->trip.carried[k];
    if (sym_shape_is_single(&carried->shape) && sym_shape_is_single(&(*next)->shape))
        *next = graph_reshape(draft->body, *next, &carried->shape);
    if ((*next)->type == carried->type && (*next)->shape.rank == carried->shape.rank)
        return TN_OK;

    Arena *arena = draft->graph->arena;
    return error_set(err,
                     "a trip turns its carried value %d from %s%s into %s%s, but type and rank must stay", k,
                     dtype_info(carried->type)->name, sym_shape_text(arena, &carried->shape),
                     dtype_info((*next)->type)->name, sym_shape_text(arena, &(*next)->shape));
}

/* Gives each dimension that the body changes a size of its own, and each such size its next value. */
static tn_status follow_shapes(LoopDraft *draft, bool *has_changed, Error *err) {
    for (int k = 0; k < draft->request->carried_count; k++) {
        TRY(check_next(draft, k, err));
        for (int d = 0; d < draft->shapes[k].rank; d++) {
            Size *own = &draft->shapes[k].dims[d];
            Size next = size_facts_simplify(&draft->body->sizes, draft->trip.next[k]->shape.dims[d]);
            if (find_size(draft, *own) > 0) {
                size_at(draft, find_size(draft, *own))->next = next;
            } else if (!size_equal(next, size_facts_simplify(&draft->body->sizes, *own))) {
                *own =
                    add_size(draft, "carried", *own, size_invalid(), MAX(size_typical(next), GUESSED_TRIPS));
                *has_changed = true;
            }
        }
    }
    return TN_OK;
}

/* The operation's sizes. */

/* The loop's own sizes end with it, so one that a result has is defined again. */
static Size define_final(LoopDraft *draft, Size value, Size bound, Size guess, GArray *values) {
    g_array_append_val(values, value);
    return graph_define_size(draft->graph, bound, guess);
}

static bool is_outer(const LoopDraft *draft, Size size) {
    bool is_own = !size_is_valid(size);
    for (guint s = 0; s < draft->sizes->len && !is_own; s++)
        is_own = size_has_symbol(size, size_at(draft, s)->size.symbol);
    return !is_own;
}

/* A dimension of a stacked tensor. If only a trip can tell it, the others must agree with the first. */
static Size stacked_size(LoopDraft *draft, Size inside, GArray *values) {
    Size outer = body_export_size(draft->body, inside);
    if (is_outer(draft, outer))
        return outer;

    Size known = add_size(draft, "stacked", size_of(0), size_invalid(), size_typical(inside));
    Size is_later = size_min(draft->trip.number, size_of(1));
    size_at(draft, draft->sizes->len - 1)->next = inside;
    SizeCondition same = {size_mul(is_later, inside), size_mul(is_later, known), true,
                          arena_printf(draft->graph->arena, "%s stacks values that must have one shape",
                                       graph_describe_origin(draft->graph))};
    g_array_append_val(draft->body->sizes.conditions, same);
    return define_final(draft, known, size_invalid(), size_of(size_typical(inside)), values);
}

static Size count_trips(LoopDraft *draft, Looping *loop, GArray *values) {
    const LoopRequest *request = draft->request;
    Size number = size_at(draft, 0)->size.symbol;
    bool has_limit = size_is_valid(request->trips);
    loop->goes_on = has_limit ? size_sub(request->trips, number) : size_of(1);
    if (has_limit && size_is(request->starts, 1) && size_is(draft->trip.goes_on, 1))
        return request->trips;

    Size goes_on = add_size(draft, "goes_on", request->starts, size_of(1), 1);
    size_at(draft, draft->sizes->len - 1)->next = draft->trip.goes_on;
    loop->goes_on = size_min(loop->goes_on, goes_on);
    bool is_credible = has_limit && size_typical(request->trips) <= MAX_CREDIBLE_TRIPS;
    return define_final(draft, number, request->trips, is_credible ? request->trips : size_of(GUESSED_TRIPS),
                        values);
}

/* The tensors. */

static Size bytes_of(const Node *node) {
    return sym_shape_bytes(&node->shape, node->type);
}

/* Of the trip's slice. `k` counts the scanned and then the stacked tensors. */
static Size slice_offset(const LoopDraft *draft, int k, const Node *slice) {
    Size position = draft->trip.number;
    if (draft->request->is_reversed && draft->request->is_reversed[k])
        position = size_sub(size_plus(draft->request->trips, -1), position);
    return size_mul(position, bytes_of(slice));
}

static LoopTensor add_carried(LoopDraft *draft, int k, GArray *values, Node **result) {
    Node *carried = draft->trip.carried[k], *next = draft->trip.next[k];
    TensorType type = {carried->type, draft->shapes[k]};
    bool changes = false;
    for (Size *size = type.shape.dims; size < type.shape.dims + type.shape.rank; size++) {
        changes |= find_size(draft, *size) > 0;
        if (find_size(draft, *size) > 0)
            *size = define_final(draft, *size, size_invalid(), size_of(size_typical(*size)), values);
    }
    *result = graph_add_result(draft->graph, &type);
    (*result)->may_grow = changes;

    bool appends = next->joined[0] == carried;
    next = appends ? next->joined[1] : next;
    return (LoopTensor){carried, graph_add_operand(draft->graph, draft->request->initial[k]),
                        body_add_result(draft->body, next), appends ? bytes_of(carried) : size_of(0),
                        bytes_of(next)};
}

static LoopTensor add_stacked(LoopDraft *draft, int k, Size trips, GArray *values, Node **result) {
    Node *slice = draft->trip.stacked[k];
    TensorType type = {slice->type, {slice->shape.rank + 1, {trips}}};
    guint known = values->len;
    for (int d = 0; d < slice->shape.rank; d++)
        type.shape.dims[d + 1] = stacked_size(draft, slice->shape.dims[d], values);
    *result = graph_add_result(draft->graph, &type);
    (*result)->may_grow = values->len > known || !size_equal(trips, draft->request->trips);
    return (LoopTensor){NULL, -1, body_add_result(draft->body, slice),
                        slice_offset(draft, draft->request->scanned_count + k, slice), bytes_of(slice)};
}

static void add_loop(LoopDraft *draft, Node *results[]) {
    Graph *graph = draft->graph;
    const LoopRequest *request = draft->request;
    Operation *operation = graph_add_operation(graph, OPERATION_LOOP);
    Looping *loop = ARENA_NEW(graph->arena, Looping, 1);
    g_autoptr(GArray) values = g_array_new(true, false, sizeof(Size));
    loop->trips = count_trips(draft, loop, values);

    int count = 0;
    LoopTensor *tensors = ARENA_NEW(graph->arena, LoopTensor,
                                    request->carried_count + request->stacked_count + request->scanned_count);
    for (int k = 0; k < request->carried_count; k++, count++)
        tensors[count] = add_carried(draft, k, values, &results[count]);
    for (int k = 0; k < request->stacked_count; k++, count++)
        tensors[count] = add_stacked(draft, k, loop->trips, values, &results[count]);
    for (int k = 0; k < request->scanned_count; k++, count++) {
        Node *slice = draft->trip.slices[k];
        tensors[count] = (LoopTensor){slice, graph_add_operand(graph, request->scanned[k]), -1,
                                      slice_offset(draft, k, slice), bytes_of(slice)};
    }

    *loop = (Looping){loop->goes_on,
                      loop->trips,
                      arena_copy(graph->arena, draft->sizes->data, draft->sizes->len * sizeof(LoopSize)),
                      arena_copy(graph->arena, values->data, values->len * sizeof(Size)),
                      tensors,
                      (int)draft->sizes->len,
                      count};
    operation->loop = loop;
    body_pass_captures(draft->body);
    operation->bodies[0] = g_steal_pointer(&draft->body);
}

bool graph_loop_is_one_trip(const LoopRequest *request) {
    return size_is(request->trips, 1) && size_is(request->starts, 1);
}

static tn_status build_only_trip(Graph *graph, const LoopRequest *request, LoopBuilder *build, void *context,
                                 Node *results[], Error *err) {
    LoopTrip trip = trip_start(graph, request, size_of(0));
    for (int k = 0; k < request->carried_count; k++)
        trip.carried[k] = request->initial[k];
    for (int k = 0; k < request->scanned_count; k++) {
        SymShape shape = slice_shape(&request->scanned[k]->shape);
        trip.slices[k] = graph_reshape(graph, request->scanned[k], &shape);
    }
    TRY(build(context, &trip, err));
    TRY(check_stacked(request, &trip, err));

    for (int k = 0; k < request->carried_count; k++)
        results[k] = trip.next[k];
    for (int k = 0; k < request->stacked_count; k++) {
        SymShape shape = stacked_shape(size_of(1), &trip.stacked[k]->shape);
        results[request->carried_count + k] = graph_reshape(graph, trip.stacked[k], &shape);
    }
    return TN_OK;
}

tn_status graph_loop(Graph *graph, const LoopRequest *request, LoopBuilder *build, void *context,
                     Node *results[], Error *err) {
    if (graph_loop_is_one_trip(request))
        return build_only_trip(graph, request, build, context, results, err);

    TRY(graph_require_dynamic(graph, err));
    g_auto(LoopDraft) draft = {graph,
                               request,
                               build,
                               context,
                               graph_new_scope(graph),
                               g_array_new(false, false, sizeof(LoopSize)),
                               .shapes = ARENA_NEW(graph->arena, SymShape, request->carried_count)};
    Size number = add_size(&draft, "trip", size_of(0), request->trips, 0);
    size_at(&draft, 0)->next = size_plus(number, 1);
    for (int k = 0; k < request->carried_count; k++)
        draft.shapes[k] = size_facts_simplify_shape(&graph->sizes, &request->initial[k]->shape);

    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        TRY(build_body(&draft, err));
        TRY(follow_shapes(&draft, &has_changed, err));
    }
    TRY(check_stacked(request, &draft.trip, err));

    add_loop(&draft, results);
    return TN_OK;
}
