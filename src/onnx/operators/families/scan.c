/* Scan. In opset 8 all its tensors have a batch axis, and a loop over that goes around the scan. */
#include "graph/control_flow.h"
#include "onnx/operators/families/microsoft/plain.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"

typedef struct {
    Op *op;
    int states, scanned, stacked;
    bool *is_reversed; /* as in a LoopRequest */
} Scan;

static tn_status build_step(void *context, LoopTrip *trip, Error *err) {
    const Scan *scan = context;
    Op op = op_inside(scan->op, trip->graph, err);
    Node **inputs = ARENA_NEW(op.arena, Node *, scan->states + scan->scanned);
    for (int k = 0; k < scan->states + scan->scanned; k++)
        inputs[k] = k < scan->states ? trip->carried[k] : trip->slices[k - scan->states];

    g_autoptr(GPtrArray) results = g_ptr_array_new();
    TRY(op_build_graph(&op, "body", inputs, scan->states + scan->scanned, results));
    if (results->len != (guint)op.output_count)
        return error_set(err, "it has %d outputs, and its body has %u", op.output_count, results->len);
    for (int k = 0; k < op.output_count; k++)
        *(k < scan->states ? &trip->next[k] : &trip->stacked[k - scan->states]) = results->pdata[k];
    return TN_OK;
}

static tn_status common_length(Op *op, Node *const tensors[], int count, Size *length) {
    *length = tensors[0]->shape.dims[0];
    for (int k = 0; k < count; k++)
        if (tensors[k]->shape.rank == 0 || !op_assume_equal(op, *length, tensors[k]->shape.dims[0]))
            return error_set(op->err, "its inputs must have one length along the axis that is scanned");
    return TN_OK;
}

/* Scans and stacks along the first axis. `inputs` are the states and then what is scanned. */
static tn_status run_scan(Op *op, const Scan *scan, Node *const inputs[], Node *results[]) {
    LoopRequest request = {size_of(0),   size_of(1),    inputs,        inputs + scan->states,
                           scan->states, scan->scanned, scan->stacked, scan->is_reversed};
    TRY(common_length(op, request.scanned, scan->scanned, &request.trips));
    return graph_loop(op->graph, &request, build_step, (void *)scan, results, op->err);
}

/* A list of `count` numbers, which are 0 by default. */
static tn_status read_list(Op *op, const char *name, int count, const int64_t **items) {
    Integers list = op_ints(op, name);
    *items = list.count ? list.items : ARENA_NEW(op->arena, int64_t, count);
    return list.count && list.count != count ? error_set(op->err, "its %s must have %d items", name, count)
                                             : TN_OK;
}

static tn_status read_directions(Op *op, const char *name, int count, bool is_reversed[]) {
    const int64_t *directions = NULL;
    TRY(read_list(op, name, count, &directions));
    for (int k = 0; k < count; k++) {
        if (directions[k] != 0 && directions[k] != 1)
            return error_set(op->err, "its %s must be 0 or 1", name);
        is_reversed[k] = directions[k];
    }
    return TN_OK;
}

/* Moves the axes that an attribute names to the front, or from there. */
static tn_status move_axes(Op *op, const char *name, bool to_front, Node *tensors[], int count) {
    const int64_t *axes = NULL;
    TRY(read_list(op, name, count, &axes));
    for (int k = 0, axis = 0; k < count; k++) {
        TRY(op_axis(op, axes[k], tensors[k]->shape.rank, &axis));
        tensors[k] = plain_move_axis(op, tensors[k], to_front ? axis : 0, to_front ? 0 : axis);
    }
    return TN_OK;
}

static tn_status build_with_axes(Op *op, const Scan *scan) {
    Node **inputs = arena_copy(op->arena, (const void *)op->inputs, (size_t)op->input_count * sizeof(Node *));
    TRY(read_directions(op, "scan_input_directions", scan->scanned, scan->is_reversed));
    TRY(read_directions(op, "scan_output_directions", scan->stacked, scan->is_reversed + scan->scanned));
    TRY(move_axes(op, "scan_input_axes", true, inputs + scan->states, scan->scanned));
    TRY(run_scan(op, scan, inputs, op->outputs));
    return move_axes(op, "scan_output_axes", false, op->outputs + scan->states, scan->stacked);
}

static Node *padded(Op *op, const Node *node, Size length) {
    SymShape shape = node->shape;
    shape.dims[0] = length;
    const TeExpr *is_inside = expr_with_size(op, expr_axis(op, 0), TE_LT, node->shape.dims[0]);
    return op_map(op, &shape,
                  te_select(op->arena, is_inside, expr_along(op, node, 0, expr_axis(op, 0)),
                            te_number(op->arena, node->type, 0)));
}

/* The trip's slices are the sequence's length, if there are lengths, and then the scan's inputs. */
static tn_status build_sequence(void *context, LoopTrip *trip, Error *err) {
    const Scan *scan = context;
    Op inside = op_inside(scan->op, trip->graph, err), *op = &inside;
    if (!op->inputs[0])
        return run_scan(op, scan, trip->slices, trip->stacked);

    Node **inputs = arena_copy(op->arena, (const void *)(trip->slices + 1),
                               (size_t)(op->input_count - 1) * sizeof(Node *));
    Node **scanned = inputs + scan->states;
    Size whole, length;
    TRY(common_length(op, scanned, scan->scanned, &whole));
    TRY(op_read_size(op, op_element(op, trip->slices[0], 0), size_invalid(), whole, &length));
    if (!op_assume_at_most(op, length, whole))
        return error_set(err, "a length is above %s", size_text(op->arena, whole));
    for (int k = 0; k < scan->scanned; k++)
        scanned[k] = compose_slice(op, scanned[k], 0, size_of(0), length);

    TRY(run_scan(op, scan, inputs, trip->stacked));
    for (int k = scan->states; k < op->output_count; k++)
        trip->stacked[k] = padded(op, trip->stacked[k], whole);
    return TN_OK;
}

static tn_status build_with_batch(Op *op, Scan *scan) {
    const Node *lengths = op->inputs[0];
    if (lengths && (lengths->type != DTYPE_I64 || lengths->shape.rank != 1))
        return error_set(op->err, "its sequence_lens must be a list of i64");
    TRY(read_directions(op, "directions", scan->scanned, scan->is_reversed));

    int first = lengths ? 0 : 1;
    LoopRequest request = {.starts = size_of(1),
                           .scanned = op->inputs + first,
                           .scanned_count = op->input_count - first,
                           .stacked_count = op->output_count};
    TRY(common_length(op, request.scanned, request.scanned_count, &request.trips));
    return graph_loop(op->graph, &request, build_sequence, scan, op->outputs, op->err);
}

static tn_status build_scan(Op *op) {
    int first = op->file->opset < 9, count = op->input_count - first;
    int64_t scanned = op_int(op, "num_scan_inputs", 0);
    if (scanned < 1 || scanned > count || count - scanned > op->output_count)
        return error_set(op->err, "its num_scan_inputs does not fit its inputs and outputs");
    for (int i = first; i < op->input_count; i++)
        TRY(plain_require_input(op, i));

    Scan scan = {op, count - (int)scanned, (int)scanned,
                 .is_reversed = ARENA_NEW(op->arena, bool, scanned + op->output_count)};
    scan.stacked = op->output_count - scan.states;
    return first ? build_with_batch(op, &scan) : build_with_axes(op, &scan);
}

const Operator SCAN_OPERATORS[] = {
    {"Scan", 0, ANY_COUNT - 1, TE_TAKES_ANY, 0, .build = build_scan},
    {0},
};
