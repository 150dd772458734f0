/* NonMaxSuppression, which is all in a routine. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/routines.h"

enum { BOXES, SCORES, LIMIT, MAX_OVERLAP, MIN_SCORE, OPERAND_COUNT };

/* Detectors keep about this many boxes of an image. */
enum { USUAL_KEPT_BOXES = 300 };

/* An omitted one is 0. */
static tn_status read_scalar(Op *op, int input, DType type, Node **scalar) {
    Node *node = op_input(op, input);
    *scalar = node ? node : compose_zeros(op, type, &(SymShape){0});
    if (node && (node->type != type || !op_assume_equal(op, sym_shape_elements(&node->shape), size_of(1))))
        return error_set(op->err, "its input \"%s\" must be one %s", op->proto->input[input],
                         dtype_info(type)->name);
    return TN_OK;
}

static tn_status read_operands(Op *op, Node *operands[]) {
    const Node *boxes = operands[BOXES] = op->inputs[BOXES], *scores = operands[SCORES] = op->inputs[SCORES];
    if (boxes->type != DTYPE_F32 || scores->shape.rank != 3)
        return error_set(op->err, "it needs f32 scores with the dimensions batch, class and box");
    TRY(compose_require_shape(op, BOXES,
                              &(SymShape){3, {scores->shape.dims[0], scores->shape.dims[2], size_of(4)}}));
    for (int i = LIMIT; i < OPERAND_COUNT; i++)
        TRY(read_scalar(op, i, i == LIMIT ? DTYPE_I64 : DTYPE_F32, &operands[i]));

    double overlap =
        operands[MAX_OVERLAP]->kind == NODE_CONSTANT ? node_element(operands[MAX_OVERLAP], 0).real : 0;
    if (!(overlap >= 0 && overlap <= 1))
        return error_set(op->err, "its iou_threshold must be from 0 to 1");
    return TN_OK;
}

static tn_status build_suppression(Op *op) {
    static const Routine SUPPRESS = ROUTINE(suppress);
    Node *operands[OPERAND_COUNT], *results[2];
    int64_t is_centred = op_int(op, "center_point_box", 0);
    if (is_centred != 0 && is_centred != 1)
        return error_set(op->err, "its center_point_box must be 0 or 1");
    TRY(read_operands(op, operands));

    const Size *dims = operands[SCORES]->shape.dims;
    Size room = dims[2];
    if (operands[LIMIT]->kind == NODE_CONSTANT &&
        node_element(operands[LIMIT], 0).integer < SHAPE_MAX_ELEMENTS)
        room = size_min(room, size_of(MAX(node_element(operands[LIMIT], 0).integer, 0)));
    Size most = size_mul(size_mul(dims[0], dims[1]), room), count;
    const TensorType types[] = {{DTYPE_I64, {2, {most, size_of(3)}}}, {.type = DTYPE_I64}};
    TRY(op_check_shape(op, &types[0].shape));

    Size bytes = size_add(size_times(dims[2], TUNED_SORT_BYTES),
                          size_times(size_round_up(room, TUNED_BOX_GROUP), TUNED_KEPT_BOX_BYTES));
    bytes = size_round_up(bytes, TUNED_ALIGNMENT_BYTES);
    const Size sizes[] = {
        dims[0], dims[1], dims[2], room, size_of(is_centred), size_of(op_input(op, MIN_SCORE) != NULL),
        bytes};
    graph_call_routine(op->graph,
                       &(RoutineCall){&SUPPRESS, sizes, G_N_ELEMENTS(sizes), .thread_bytes = bytes}, operands,
                       OPERAND_COUNT, types, G_N_ELEMENTS(types), results);

    TRY(routine_count(op, results[1], most, size_min(most, size_of(USUAL_KEPT_BOXES)), &count));
    op->outputs[0] = compose_slice(op, results[0], 0, size_of(0), count);
    return TN_OK;
}

const Operator SUPPRESSION_OPERATORS[] = {
    {"NonMaxSuppression", 2, 5, TE_TAKES_FLOAT, 2, .build = build_suppression},
    {0},
};
