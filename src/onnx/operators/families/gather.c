/* Operators that read at indices which another tensor holds. Indices that are not known yet are checked by
 * the load, when the model runs. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"

static tn_status build_gather(Op *op) {
    const Node *data = op->inputs[0], *picks = op->inputs[1];
    int axis = 0, added = picks->shape.rank - 1;
    TRY(op_axis(op, op_int(op, "axis", 0), data->shape.rank, &axis));
    Size length = data->shape.dims[axis];
    TRY(compose_check_known(op, picks, size_times(length, -1), length));

    SymShape shape = {.rank = data->shape.rank + added};
    if (shape.rank > SHAPE_MAX_RANK)
        return op_check_shape(op, &shape);
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < data->shape.rank; d++) {
        if (d == axis)
            continue;
        int position = d < axis ? d : d + added;
        shape.dims[position] = data->shape.dims[d];
        indices[d] = expr_axis(op, position);
    }

    for (int d = 0; d < picks->shape.rank; d++)
        shape.dims[axis + d] = picks->shape.dims[d];
    const TeExpr *pick = picks->kind == NODE_CONSTANT && sym_shape_is_single(&picks->shape)
                             ? te_index(op->arena, node_element(picks, 0).integer)
                             : access_broadcast(op->graph, picks, axis + added + 1);
    indices[axis] = expr_wrap(op, pick, length);
    return op_compute(op, &shape, (Stage){.body = access_at(op->graph, data, indices)}, &op->outputs[0]);
}

static tn_status build_gather_elements(Op *op) {
    const Node *data = op->inputs[0], *picks = op->inputs[1];
    int axis = 0;
    TRY(op_axis(op, op_int(op, "axis", 0), data->shape.rank, &axis));
    if (picks->shape.rank != data->shape.rank)
        return error_set(op->err, "its indices must have its data's rank");
    for (int d = 0; d < data->shape.rank; d++)
        if (d != axis && !op_assume_at_most(op, picks->shape.dims[d], data->shape.dims[d]))
            return error_set(op->err, "its indices are longer than its data in dimension %d", d);
    Size length = data->shape.dims[axis];
    TRY(compose_check_known(op, picks, size_times(length, -1), length));
    op->outputs[0] =
        op_map(op, &picks->shape, expr_along(op, data, axis, expr_wrap(op, op_load(op, picks), length)));
    return TN_OK;
}

static tn_status build_gather_nd(Op *op) {
    Node *data = op->inputs[0], *picks = op->inputs[1];
    int last = picks->shape.rank - 1;
    int64_t batch = op_int(op, "batch_dims", 0), width = 0;
    if (last >= 0)
        TRY(op_fixed(op, picks->shape.dims[last], &width));
    if (batch < 0 || batch > last || width < 1 || batch + width > data->shape.rank)
        return error_set(op->err,
                         "its batch_dims and its indices' last dimension do not fit its data's rank");

    int first_kept = (int)(batch + width);
    SymShape shape = picks->shape;
    shape.rank = last + data->shape.rank - first_kept;
    if (shape.rank > SHAPE_MAX_RANK)
        return op_check_shape(op, &shape);

    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < data->shape.rank; d++) {
        Size length = data->shape.dims[d];
        if (d < batch) {
            if (!op_assume_equal(op, length, picks->shape.dims[d]))
                return error_set(op->err, "its inputs differ in the batch dimension %d", d);
            indices[d] = expr_axis(op, d);
        } else if (d < first_kept) {
            TRY(compose_check_known(op, compose_slice(op, picks, last, size_of(d - batch), size_of(1)),
                                    size_times(length, -1), length));
            indices[d] = expr_wrap(op, expr_along(op, picks, last, te_index(op->arena, d - batch)), length);
        } else {
            shape.dims[last + d - first_kept] = length;
            indices[d] = expr_axis(op, last + d - first_kept);
        }
    }
    return op_compute(op, &shape, (Stage){.body = access_at(op->graph, data, indices)}, &op->outputs[0]);
}

const Operator GATHER_OPERATORS[] = {
    {"Gather", 2, 2, TE_TAKES_ANY, 1, .build = build_gather},
    {"GatherElements", 2, 2, TE_TAKES_ANY, 1, .build = build_gather_elements},
    {"GatherND", 2, 2, TE_TAKES_ANY, 1, .build = build_gather_nd,
     .needs_fixed = "its indices' last dimension"},
    {0},
};
