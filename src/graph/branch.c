/* A dimension in which the two branches' results differ becomes a dynamic size, which each sets. */
#include "graph/control_flow.h"
#include "graph/rows.h"

typedef struct {
    BranchBuilder *build;
    void *context;
    int branch;
    Graph *body;
    GPtrArray *results;
    Error failure;
    bool is_possible;
} BranchAttempt;

static void attempt_clear(BranchAttempt *attempt) {
    g_clear_pointer(&attempt->body, graph_free);
    g_clear_pointer(&attempt->results, g_ptr_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BranchAttempt, attempt_clear)

static tn_status walk_branch(void *context, Graph *body, Error *err) {
    BranchAttempt *attempt = context;
    g_ptr_array_set_size(attempt->results, 0);
    return attempt->build(attempt->context, body, attempt->branch, attempt->results, err);
}

/* Fails unless the branch was built, or can never be taken. */
static tn_status try_branch(Graph *graph, BranchAttempt *attempt, Error *err) {
    attempt->body = body_new(graph, NULL, 0);
    attempt->results = g_ptr_array_new();
    attempt->is_possible = body_build(attempt->body, walk_branch, attempt, &attempt->failure) == TN_OK;
    if (attempt->is_possible || attempt->body->has_contradiction)
        return TN_OK;
    *err = attempt->failure;
    return TN_FAILED;
}

static const Node *result_of(const BranchAttempt *attempt, guint r) {
    return attempt->results->pdata[r];
}

/* Of two results of different ranks. Exporters squeeze an open length in one branch, which is then the one
 * that is meant. Without such a length, a then_branch is usually the special case. */
static int likelier_branch(const SymShape *yes, const SymShape *no) {
    bool are_fixed = sym_shape_is_fixed(yes) && sym_shape_is_fixed(no);
    return yes->rank < no->rank && !are_fixed ? BRANCH_THEN : BRANCH_ELSE;
}

/* Sets `only` to the one branch that can be taken, or leaves it. */
static tn_status compare_results(BranchAttempt *const attempts[], int *only, Error *err) {
    const BranchAttempt *yes = attempts[BRANCH_THEN], *no = attempts[BRANCH_ELSE];
    if (yes->results->len != no->results->len)
        return error_set(err, "its branches give different kinds of values");
    for (guint r = 0; r < yes->results->len; r++) {
        const Node *a = result_of(yes, r), *b = result_of(no, r);
        if (a->type != b->type)
            return error_set(err, "its branches give the types %s and %s", dtype_info(a->type)->name,
                             dtype_info(b->type)->name);
        if (a->shape.rank != b->shape.rank)
            *only = likelier_branch(&a->shape, &b->shape);
    }
    return TN_OK;
}

/* A size of the outer graph that has these values in the two bodies; or invalid. */
static Size common_size(BranchAttempt *const attempts[], const Size own[]) {
    for (int b = 0; b < BRANCH_COUNT; b++) {
        const SizeFacts *other = &attempts[!b]->body->sizes;
        Size outer = body_export_size(attempts[b]->body, own[b]);
        if (size_is_valid(outer) &&
            size_equal(size_facts_simplify(other, outer), size_facts_simplify(other, own[!b])))
            return outer;
    }
    return size_invalid();
}

static Size upper_bound(const Graph *body, Size size) {
    Size outer = body_export_size(body, size);
    return size_is_valid(outer) ? outer : size_of(MIN(size_bounds(size).high, SHAPE_MAX_ELEMENTS));
}

/* Appends what the branches set a new size to. */
static Size merged_size(Graph *graph, BranchAttempt *const attempts[], const Size own[],
                        GArray *const values[]) {
    Size common = common_size(attempts, own);
    if (size_is_valid(common))
        return common;

    for (guint v = 0; v < values[0]->len; v++) {
        const Operation *operation = graph->operations->pdata[graph->operations->len - 1];
        if (size_equal(g_array_index(values[0], Size, v), own[0]) &&
            size_equal(g_array_index(values[1], Size, v), own[1]))
            return size_facts_simplify(&graph->sizes,
                                       g_array_index(operation->defined, DynamicSize, v).symbol);
    }
    for (int b = 0; b < BRANCH_COUNT; b++)
        g_array_append_val(values[b], own[b]);
    Size bound = size_max(upper_bound(attempts[0]->body, own[0]), upper_bound(attempts[1]->body, own[1]));
    Size size = graph_define_size(graph, bound, size_of(MAX(size_typical(own[0]), size_typical(own[1]))));
    if (size_is(own[0], 1) || size_is(own[1], 1))
        graph_allow_stretching(graph, size);
    return size;
}

static void add_branching(Graph *graph, Size condition, BranchAttempt *const attempts[], GPtrArray *results) {
    Operation *operation = graph_add_operation(graph, OPERATION_BRANCH);
    Branching *branching = ARENA_NEW(graph->arena, Branching, 1);
    operation->branching = branching;
    branching->condition = condition;

    GArray *values[] = {g_array_new(true, false, sizeof(Size)), g_array_new(true, false, sizeof(Size))};
    for (guint r = 0; r < attempts[0]->results->len; r++) {
        const Node *yes = result_of(attempts[0], r), *no = result_of(attempts[1], r);
        TensorType type = {yes->type, yes->shape};
        for (int d = 0; d < type.shape.rank; d++)
            type.shape.dims[d] =
                merged_size(graph, attempts, (Size[]){yes->shape.dims[d], no->shape.dims[d]}, values);
        Node *result = graph_add_result(graph, &type);
        result->may_grow = values[0]->len > 0;
        g_ptr_array_add(results, result);
    }

    for (int b = 0; b < BRANCH_COUNT; b++) {
        Graph *body = operation->bodies[b] = g_steal_pointer(&attempts[b]->body);
        branching->first_results[b] = body->operand_count;
        for (guint r = 0; r < attempts[b]->results->len; r++)
            body_add_result(body, attempts[b]->results->pdata[r]);
        body_pass_captures(body);
        branching->values[b] = arena_copy(graph->arena, values[b]->data, values[b]->len * sizeof(Size));
        g_array_unref(values[b]);
    }
}

/* If both branches only append to one tensor of a body around them, they are left to give the new rows, and
 * that tensor is returned. */
static Node *take_base(const Graph *graph, BranchAttempt *const attempts[], guint r) {
    Node *yes = attempts[0]->results->pdata[r], *no = attempts[1]->results->pdata[r];
    Node *base = rows_base(yes)->captured;
    if (!graph->outer || !base || base != rows_base(no)->captured || !(yes->joined[0] || no->joined[0]))
        return NULL;
    for (int b = 0; b < BRANCH_COUNT; b++)
        attempts[b]->results->pdata[r] = rows_appended(attempts[b]->body, attempts[b]->results->pdata[r]);
    return base;
}

static void add_appending(Graph *graph, Size condition, BranchAttempt *const attempts[], GPtrArray *results) {
    guint count = attempts[0]->results->len, first = results->len;
    Node **bases = ARENA_NEW(graph->arena, Node *, count);
    for (guint r = 0; r < count; r++)
        bases[r] = take_base(graph, attempts, r);
    add_branching(graph, condition, attempts, results);
    for (guint r = 0; r < count; r++)
        if (bases[r])
            results->pdata[first + r] = rows_join(graph, bases[r], results->pdata[first + r]);
}

static bool require_branch(Graph *graph, Size condition, int branch, const char *why) {
    const char *reason =
        arena_printf(graph->arena, "%s must take its %s, since %s", graph_describe_origin(graph),
                     branch == BRANCH_THEN ? "then_branch" : "else_branch", why);
    return size_facts_require_equal(&graph->sizes, condition, size_of(branch == BRANCH_THEN), reason);
}

tn_status graph_branch(Graph *graph, Size condition, BranchBuilder *build, void *context, GPtrArray *results,
                       Error *err) {
    if (size_is_fixed(condition))
        return build(context, graph, size_value(condition) ? BRANCH_THEN : BRANCH_ELSE, results, err);
    TRY(graph_require_dynamic(graph, err));

    g_auto(BranchAttempt) yes = {build, context, .branch = BRANCH_THEN},
                          no = {build, context, .branch = BRANCH_ELSE};
    BranchAttempt *const attempts[] = {&yes, &no};
    TRY(try_branch(graph, &yes, err));
    TRY(try_branch(graph, &no, err));

    int only = yes.is_possible && no.is_possible ? -1 : no.is_possible ? BRANCH_ELSE : BRANCH_THEN;
    const char *why =
        only < 0 ? "the other gives another rank"
                 : arena_printf(graph->arena, "the other cannot run: %s", attempts[!only]->failure.message);
    if (only < 0)
        TRY(compare_results(attempts, &only, err));
    if (only < 0) {
        add_appending(graph, condition, attempts, results);
        return TN_OK;
    }
    return build(context, graph, require_branch(graph, condition, only, why) ? only : !only, results, err);
}
