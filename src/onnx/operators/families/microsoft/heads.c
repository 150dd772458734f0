#include "onnx/operators/families/microsoft/heads.h"

#include "onnx/operators/families/attention.h"
#include "onnx/operators/families/microsoft/plain.h"

#include <math.h>

tn_status heads_split(Op *op, Node *x, const char *attribute, Node **result) {
    if (x->shape.rank != 3)
        return error_set(op->err, "its queries, keys and values must have the shape [batch, sequence, hidden]");
    TRY(attention_split_heads(op, x, attribute, &x));
    *result = plain_move_axis(op, x, 2, 1);
    return TN_OK;
}

Node *heads_join(Op *op, Node *x) {
    const Size *dims = x->shape.dims;
    return graph_reshape(op->graph, plain_move_axis(op, x, 1, 2),
                         &(SymShape){3, {dims[0], dims[2], size_mul(dims[1], dims[3])}});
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
