/* Operators that read at indices which another tensor holds. Indices that are not known yet are checked by
 * the load, when the model runs. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"

static tn_status build_gather(Op *op) {
    const Node *data = op->inputs[0], *picks = op->inputs[1];
    int axis = 0, added = picks->shape.rank - 1;
    TRY(op_axis(op, op_int(op, "axis", 0), data->shape.rank, &axis));
    int64_t length = data->shape.dims[axis];
    TRY(compose_check_known(op, picks, -length, length));

    Shape shape = {.rank = data->shape.rank + added};
    if (shape.rank > SHAPE_MAX_RANK)
        return shape_check(&shape, op->err);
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
    const TeExpr *pick = picks->kind == NODE_CONSTANT && shape_elements(&picks->shape) == 1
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
        if (d != axis && picks->shape.dims[d] > data->shape.dims[d])
            return error_set(op->err, "its indices are longer than its data in dimension %d", d);
    int64_t length = data->shape.dims[axis];
    TRY(compose_check_known(op, picks, -length, length));
    op->outputs[0] =
        op_map(op, &picks->shape, expr_along(op, data, axis, expr_wrap(op, op_load(op, picks), length)));
    return TN_OK;
}

static tn_status build_gather_nd(Op *op) {
    Node *data = op->inputs[0], *picks = op->inputs[1];
    int last = picks->shape.rank - 1;
    int64_t batch = op_int(op, "batch_dims", 0), width = last < 0 ? 0 : picks->shape.dims[last];
    if (batch < 0 || batch > last || width < 1 || batch + width > data->shape.rank)
        return error_set(op->err,
                         "its batch_dims and its indices' last dimension do not fit its data's rank");

    int first_kept = (int)(batch + width);
    Shape shape = picks->shape;
    shape.rank = last + data->shape.rank - first_kept;
    if (shape.rank > SHAPE_MAX_RANK)
        return shape_check(&shape, op->err);

    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < data->shape.rank; d++) {
        int64_t length = data->shape.dims[d];
        if (d < batch) {
            if (length != picks->shape.dims[d])
                return error_set(op->err, "its inputs differ in the batch dimension %d", d);
            indices[d] = expr_axis(op, d);
        } else if (d < first_kept) {
            TRY(compose_check_known(op, compose_slice(op, picks, last, d - batch, 1), -length, length));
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
    {"GatherND", 2, 2, TE_TAKES_ANY, 1, .build = build_gather_nd},
    {0},
};
