#include "onnx/operators/families/microsoft/heads.h"

#include "onnx/operators/families/attention.h"
#include "onnx/operators/families/microsoft/plain.h"

#include <math.h>

tn_status heads_split(Op *op, Node *x, const char *attribute, Node **result) {
    if (x->shape.rank != 3)
        return error_set(op->err,
                         "its queries, keys and values must have the shape [batch, sequence, hidden]");
    TRY(attention_split_heads(op, x, attribute, &x));
    *result = plain_move_axis(op, x, 2, 1);
    return TN_OK;
}

Node *heads_join(Op *op, Node *x) {
    x = plain_move_axis(op, x, x->shape.rank - 2, 1);
    SymShape joined = {3, {x->shape.dims[0], x->shape.dims[1], size_of(1)}};
    for (int d = 2; d < x->shape.rank; d++)
        joined.dims[2] = size_mul(joined.dims[2], x->shape.dims[d]);
    return graph_reshape(op->graph, x, &joined);
}

tn_status heads_scores(Op *op, Node *query, Node *key, Node **scores) {
    int64_t features = 0;
    TRY(op_fixed(op, te_row_length(&query->shape), &features));
    float scale = op_float(op, "scale", 0);
    TRY(plain_binary(op, "MatMul", query, plain_transpose(op, key), scores));
    op->graph->label = "mul";
    *scores = op_combine_number(op, *scores, TE_MUL, scale != 0 ? scale : 1 / sqrtf((float)MAX(features, 1)));
    return TN_OK;
}
