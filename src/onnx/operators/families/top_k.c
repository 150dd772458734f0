/* TopK. A stage turns values into keys, a routine finds the positions of the best, and a stage gathers the
 * values there. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/routines.h"

/* The routine gathers this many candidates beyond a multiple of k before it drops the worst. */
enum { SPARE_CANDIDATES = 128, CANDIDATES_PER_RESULT = 4 };

/* Of the least k keys along an axis, in the given shape. */
static Node *best_positions(Op *op, Node *keys, int axis, const SymShape *shape) {
    static const Routine TOP_K = ROUTINE(top_k);
    const int swap[] = {0, 2, 1};
    bool is_last = axis == shape->rank - 1;
    Node *rows = compose_around(op, keys, axis), *best = NULL;
    Size outer = rows->shape.dims[0], length = rows->shape.dims[1], inner = rows->shape.dims[2],
         k = shape->dims[axis];
    rows = is_last ? keys : access_transpose(op->graph, rows, swap);

    Size room =
        size_min(size_plus(size_times(k, CANDIDATES_PER_RESULT), SPARE_CANDIDATES), size_plus(length, 1));
    room = size_round_up(room, TUNED_ALIGNMENT_BYTES / TUNED_SORT_BYTES);
    const Size sizes[] = {size_mul(outer, inner), length, k, size_of(dtype_info(keys->type)->bytes), room};
    RoutineCall call = {&TOP_K, sizes, G_N_ELEMENTS(sizes),
                        .thread_bytes = size_times(room, TUNED_SORT_BYTES)};
    graph_call_routine(op->graph, &call, &rows, 1, &(TensorType){DTYPE_I64, {3, {outer, inner, k}}}, 1,
                       &best);
    return graph_reshape(op->graph, is_last ? best : access_transpose(op->graph, best, swap), shape);
}

static tn_status read_k(Op *op, Size length, Size *k) {
    const TeExpr *value = te_index(op->arena, op->file->opset < 10 ? op_int(op, "k", -1) : -1);
    if (op_input(op, 1))
        TRY(routine_integer(op, 1, "k", &value));
    if (!te_is_size(value, k))
        TRY(op_read_size(op, value, length, size_min(length, size_of(SIZE_USUAL_VALUE)), k));
    if (!op_assume_at_most(op, size_of(0), *k) || !op_assume_at_most(op, *k, length))
        return error_set(op->err, "it needs a k from 0 to %s", size_text(op->arena, length));
    return TN_OK;
}

static tn_status build_top_k(Op *op) {
    Node *x = op->inputs[0];
    bool wants_largest = op_int(op, "largest", 1);
    int axis = 0;
    SymShape shape = x->shape;
    op_int(op, "sorted", 1); /* any order is allowed without it */
    TRY(op_axis(op, op_int(op, "axis", -1), shape.rank, &axis));
    TRY(read_k(op, x->shape.dims[axis], &shape.dims[axis]));

    Node *positions = sym_shape_is_empty(&shape)
                          ? compose_zeros(op, DTYPE_I64, &shape)
                          : best_positions(op, routine_sort_keys(op, x, wants_largest), axis, &shape);
    op->outputs[0] = op_map(op, &positions->shape, expr_along(op, x, axis, op_load(op, positions)));
    if (op->output_count > 1)
        op->outputs[1] = positions;
    return TN_OK;
}

const Operator TOP_K_OPERATORS[] = {
    {"TopK", 1, 2, TE_TAKES_NUMBER, 1, .build = build_top_k},
    {0},
};
