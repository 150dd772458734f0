/* The body is first built for the shapes that the carried tensors start with. Each dimension that a trip then
 * changes becomes a size of the loop's own, and the body is built again. */
#include "graph/first_trip.h"
#include "graph/open_sizes.h"
#include "graph/rows.h"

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
    bool is_first_apart; /* see first_trip.h */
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

static tn_status check_stacked(const LoopRequest *request, const LoopTrip *trip, Error *err) {
    for (int k = 0; k < request->stacked_count; k++) {
        if (trip->stacked[k]->shape.rank == SHAPE_MAX_RANK)
            return error_set(err, "the rank of its stacked value %d would be above the limit of %d", k,
                             SHAPE_MAX_RANK);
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
    *trip = loop_trip_start(body, request, number);
    for (int k = 0; k < request->carried_count; k++)
        trip->carried[k] = graph_input(body, body->origin, request->initial[k]->type, &draft->shapes[k]);
    for (int k = 0; k < request->scanned_count; k++) {
        SymShape shape = slice_shape(&request->scanned[k]->shape);
        shape = size_facts_simplify_shape(&draft->graph->sizes, &shape);
        trip->slices[k] = graph_input(body, body->origin, request->scanned[k]->type, &shape);
    }
    return draft->is_first_apart ? loop_trip_build_apart(trip, request, draft->build, draft->context, err)
                                 : draft->build(draft->context, trip, err);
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

/* Gives a carried tensor the rank that the first trip leaves, by adding or dropping leading lengths of 1. */
static bool follow_ranks(LoopDraft *draft) {
    bool has_changed = false;
    for (int k = 0; k < draft->request->carried_count; k++) {
        SymShape *shape = &draft->shapes[k];
        int first = shape->rank, next = draft->trip.next[k]->shape.rank;
        while (shape->rank < next)
            *shape = stacked_shape(size_of(1), shape);
        while (shape->rank > next && size_is(shape->dims[0], 1))
            *shape = slice_shape(shape);
        has_changed |= shape->rank != first;
    }
    return has_changed;
}

/* Whether a dimension that starts as 1 and changes has been taken to be some other size. */
static bool broadcasts_first(const LoopDraft *draft) {
    for (guint s = 1; s < draft->sizes->len; s++) {
        const LoopSize *size = size_at(draft, s);
        Size inside = size_facts_simplify(&draft->body->sizes, size->size.symbol);
        if (size_is(size->first, 1) && (size_equal(inside, size->next) || size_bounds(inside).low > 1))
            return true;
    }
    return false;
}

/* Gives each dimension that the body changes a size of its own, and each such size its next value. */
static tn_status follow_shapes(LoopDraft *draft, bool *has_changed, Error *err) {
    for (int k = 0; k < draft->request->carried_count; k++) {
        TRY(loop_trip_check_next(&draft->trip, k, draft->trip.carried[k], err));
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

static tn_status settle_body(LoopDraft *draft, Error *err) {
    for (bool has_changed = true; has_changed;) {
        TRY(build_body(draft, err));
        has_changed = !draft->is_first_apart && follow_ranks(draft);
        draft->is_first_apart |= has_changed;
        if (!has_changed)
            TRY(follow_shapes(draft, &has_changed, err));
        if (!has_changed && !draft->is_first_apart)
            has_changed = draft->is_first_apart = broadcasts_first(draft);
    }
    return check_stacked(draft->request, &draft->trip, err);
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

/* The last value of one of the loop's sizes, if that is known beforehand and is also its largest; or invalid.
 */
static Size foreseen_size(const LoopDraft *draft, const LoopSize *size, Size trips) {
    Size last = body_export_size(draft->body, size->next);
    if (is_outer(draft, last))
        return size_at_most(size_of(1), trips) && size_at_most(size->first, last) ? last : size_invalid();

    Size step = body_export_size(
        draft->body, size_sub(size->next, size_facts_simplify(&draft->body->sizes, size->size.symbol)));
    bool is_steady =
        size_equal(trips, draft->request->trips) && is_outer(draft, step) && size_at_most(size_of(0), step);
    return is_steady ? size_add(size->first, size_mul(step, trips)) : size_invalid();
}

/* The result lacks the first `skipped` rows. */
static Node *add_carried_result(LoopDraft *draft, int k, Size trips, Size skipped, GArray *values) {
    TensorType type = {draft->trip.carried[k]->type, draft->shapes[k]};
    guint known = values->len;
    for (int d = 0; d < type.shape.rank; d++) {
        Size *size = &type.shape.dims[d], less = d == 0 ? skipped : size_of(0);
        guint s = find_size(draft, *size);
        if (s == 0)
            continue;
        Size last = foreseen_size(draft, size_at(draft, s), trips);
        *size = size_is_valid(last) ? size_sub(last, less)
                                    : define_final(draft, size_sub(*size, less), size_invalid(),
                                                   size_of(size_typical(*size)), values);
    }
    Node *result = graph_add_result(draft->graph, &type);
    result->may_grow = values->len > known;
    return result;
}

static bool appends(const LoopDraft *draft, int k) {
    return draft->trip.next[k]->joined[0] && rows_base(draft->trip.next[k]) == draft->trip.carried[k] &&
           find_size(draft, draft->shapes[k].dims[0]) > 0;
}

/* A loop in a body gives only the new rows of a tensor that it appends to and never reads. A loop around it
 * then sees an append too. Such a tensor has no `inside`. */
static LoopTensor add_carried(LoopDraft *draft, int k, int next, bool is_read, Size trips, GArray *values,
                              Node **result) {
    Node *carried = draft->trip.carried[k], *initial = draft->request->initial[k];
    Size bytes = bytes_of(g_array_index(draft->body->outputs, GraphOutput, next).node);
    Size offset = appends(draft, k) ? bytes_of(carried) : size_of(0);
    if (appends(draft, k) && !is_read && draft->graph->outer) {
        Size first = size_at(draft, find_size(draft, draft->shapes[k].dims[0]))->first;
        SymShape skipped = draft->shapes[k];
        skipped.dims[0] = first;
        *result = add_carried_result(draft, k, trips, first, values);
        return (LoopTensor){NULL, -1, next, size_sub(offset, sym_shape_bytes(&skipped, carried->type)),
                            bytes};
    }
    *result = add_carried_result(draft, k, trips, size_of(0), values);
    return (LoopTensor){carried, graph_add_operand(draft->graph, initial), next, offset, bytes};
}

/* Gives the trip's next values, or the rows that they add, and then its stacked ones. Returns the first. */
static int add_body_results(LoopDraft *draft) {
    int first = draft->body->operand_count;
    for (int k = 0; k < draft->request->carried_count; k++) {
        Node *next = draft->trip.next[k];
        body_add_result(draft->body, appends(draft, k) ? rows_appended(draft->body, next) : next);
    }
    for (int k = 0; k < draft->request->stacked_count; k++)
        body_add_result(draft->body, draft->trip.stacked[k]);
    return first;
}

static LoopTensor add_stacked(LoopDraft *draft, int k, int next, Size trips, GArray *values, Node **result) {
    Node *slice = draft->trip.stacked[k];
    TensorType type = {slice->type, {slice->shape.rank + 1, {trips}}};
    guint known = values->len;
    for (int d = 0; d < slice->shape.rank; d++)
        type.shape.dims[d + 1] = stacked_size(draft, slice->shape.dims[d], values);
    *result = graph_add_result(draft->graph, &type);
    (*result)->may_grow = values->len > known || !size_equal(trips, draft->request->trips);
    return (LoopTensor){NULL, -1, next, slice_offset(draft, draft->request->scanned_count + k, slice),
                        bytes_of(slice)};
}

static void add_loop(LoopDraft *draft, Node *results[]) {
    Graph *graph = draft->graph;
    const LoopRequest *request = draft->request;
    Operation *operation = graph_add_operation(graph, OPERATION_LOOP);
    Looping *loop = ARENA_NEW(graph->arena, Looping, 1);
    g_autoptr(GArray) values = g_array_new(true, false, sizeof(Size));
    loop->trips = count_trips(draft, loop, values);

    int count = 0, first = add_body_results(draft);
    g_autofree bool *is_needed = body_find_needed(draft->body);
    LoopTensor *tensors = ARENA_NEW(graph->arena, LoopTensor,
                                    request->carried_count + request->stacked_count + request->scanned_count);
    for (int k = 0; k < request->carried_count; k++, count++)
        tensors[count] = add_carried(draft, k, first + count, is_needed[draft->trip.carried[k]->id],
                                     loop->trips, values, &results[count]);
    for (int k = 0; k < request->stacked_count; k++, count++)
        tensors[count] = add_stacked(draft, k, first + count, loop->trips, values, &results[count]);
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
    for (int k = 0; k < request->carried_count; k++)
        if (!tensors[k].inside)
            results[k] = rows_join(graph, request->initial[k], results[k]);
}

bool graph_loop_is_one_trip(const LoopRequest *request) {
    return size_is(request->trips, 1) && size_is(request->starts, 1);
}

static tn_status build_only_trip(Graph *graph, const LoopRequest *request, LoopBuilder *build, void *context,
                                 Node *results[], Error *err) {
    LoopTrip trip = loop_trip_start(graph, request, size_of(0));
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

    TRY(settle_body(&draft, err));
    add_loop(&draft, results);
    for (int k = 0; k < request->carried_count + request->stacked_count; k++)
        TRY(sym_shape_check(&results[k]->shape, err));
    return TN_OK;
}
