/* If and Loop, whose graphs the importer builds for them. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/container_flow.h"

/* 1 or 0. */
static tn_status read_condition(Op *op, Node *node, Size *truth) {
    if (node_is_container(node) || node->type != DTYPE_BOOL ||
        !op_assume_equal(op, sym_shape_elements(&node->shape), size_of(1)))
        return error_set(op->err, "its condition must be one bool");
    return op_read_size(op, op_element(op, graph_reshape(op->graph, node, &(SymShape){0}), 0), size_of(1),
                        size_of(1), truth);
}

static const char *const BRANCH_NAMES[] = {[BRANCH_THEN] = "then_branch", [BRANCH_ELSE] = "else_branch"};

static tn_status build_branch(void *context, Graph *graph, int branch, GPtrArray *results, Error *err) {
    Op inside = op_inside(context, graph, err);
    TRY(op_build_graph(&inside, BRANCH_NAMES[branch], NULL, 0, results));
    if (results->len != (guint)inside.output_count)
        return error_set(err, "it has %d outputs, and its %s has %u", inside.output_count,
                         BRANCH_NAMES[branch], results->len);
    return TN_OK;
}

static tn_status build_if(Op *op) {
    Size condition;
    for (int b = 0; b < BRANCH_COUNT; b++)
        op_attribute(op, BRANCH_NAMES[b], ATTRIBUTE_GRAPH);
    TRY(read_condition(op, op->inputs[0], &condition));
    return container_branch(op, condition, build_branch, op);
}

enum { LOOP_TRIPS, LOOP_CONDITION, LOOP_CARRIED };

static tn_status build_trip(void *context, LoopTrip *trip, Error *err) {
    Op inside = op_inside(context, trip->graph, err), *op = &inside;
    int carried = op->input_count - LOOP_CARRIED;
    Node **inputs = ARENA_NEW(op->arena, Node *, op->input_count);
    inputs[LOOP_TRIPS] = op_map(op, &(SymShape){0}, te_size(op->arena, trip->number));
    inputs[LOOP_CONDITION] = op_map(op, &(SymShape){0}, te_number(op->arena, DTYPE_BOOL, 1));
    for (int k = 0; k < carried; k++)
        inputs[LOOP_CARRIED + k] = trip->carried[k];

    g_autoptr(GPtrArray) results = g_ptr_array_new();
    TRY(op_build_graph(op, "body", inputs, op->input_count, results));
    if (results->len != (guint)op->output_count + 1)
        return error_set(err, "it has %d outputs, so its body must have %d", op->output_count,
                         op->output_count + 1);
    for (int k = 0; k < op->output_count; k++)
        *(k < carried ? &trip->next[k] : &trip->stacked[k - carried]) = results->pdata[1 + k];
    for (int k = carried; k < op->output_count; k++)
        if (node_is_container(trip->stacked[k - carried]))
            return error_set(err, "its output %d is stacked, and so must be a tensor", k);
    return read_condition(op, results->pdata[0], &trip->goes_on);
}

/* Exporters write the largest i64 for a loop without a limit. */
static tn_status read_trips(Op *op, Size *trips) {
    Node *given = op_input(op, LOOP_TRIPS);
    *trips = size_invalid();
    if (!given)
        return TN_OK;
    if (node_is_container(given) || given->type != DTYPE_I64 || !sym_shape_is_single(&given->shape))
        return error_set(op->err, "its trip count must be one i64");

    const TeExpr *count = op_element(op, given, 0);
    if (count->op == TE_LITERAL && count->value.integer >= SHAPE_MAX_ELEMENTS)
        return TN_OK;
    count = expr_with(op, expr_with(op, count, TE_MAX, 0), TE_MIN, SHAPE_MAX_ELEMENTS);
    return op_read_size(op, count, size_invalid(), size_of(SIZE_USUAL_VALUE), trips);
}

static tn_status build_loop(Op *op) {
    LoopRequest request = {.starts = size_of(1),
                           .initial = op->inputs + LOOP_CARRIED,
                           .carried_count = op->input_count - LOOP_CARRIED};
    request.stacked_count = op->output_count - request.carried_count;
    if (request.carried_count < 0 || request.stacked_count < 0)
        return error_set(op->err,
                         "it must have two inputs, and an input and an output for each carried value");
    for (int k = 0; k < request.carried_count; k++)
        if (!request.initial[k])
            return error_set(op->err, "its input %d is missing", LOOP_CARRIED + k);

    TRY(read_trips(op, &request.trips));
    if (op_input(op, LOOP_CONDITION))
        TRY(read_condition(op, op->inputs[LOOP_CONDITION], &request.starts));
    return container_loop(op, &request, build_trip, op, op->outputs);
}

const Operator CONTROL_FLOW_OPERATORS[] = {
    {"If", 1, 1, TE_TAKES_ANY, 1, .build = build_if, .takes_containers = true},
    {"Loop", 0, ANY_COUNT - 1, TE_TAKES_ANY, 0, .build = build_loop, .takes_containers = true},
    {0},
};
