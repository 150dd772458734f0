#include "schedule/loops/product.h"

#include "te/accuracy.h"

/* Whether the load takes each element once, with the axes of the columns and the terms as its indices. */
static bool reads_whole_matrix(const TeProgram *program, const TeTensor *stage, const TeExpr *load) {
    const TeTensor *tensor = &program->tensors[load->index];
    int column = stage->shape.rank - 1;
    if (tensor->kind != TE_CONST || tensor->is_in_place)
        return false;

    uint32_t axes = 0;
    for (int d = 0; d < load->count; d++) {
        const TeExpr *index = load->args[d];
        if (index->op == TE_LITERAL && size_is(tensor->shape.dims[d], 1))
            continue;
        if (index->op != TE_AXIS || index->index < column || (axes & index->axes) ||
            !size_equal(te_axis_size(stage, index->index), tensor->shape.dims[d]))
            return false;
        axes |= index->axes;
    }
    return axes == (1U << te_axis_count(stage)) - (1U << column);
}

bool product_read(const TeProgram *program, int stage, ProductStage *product) {
    const TeTensor *tensor = &program->tensors[stage];
    int rank = tensor->shape.rank;
    if (tensor->kind != TE_STAGE || tensor->type != DTYPE_F32 || rank < 2 || !te_sums_products(tensor) ||
        tensor->body->op != TE_MUL || te_typical_extent(tensor, rank - 1) < MIN_BALANCED_SIDE ||
        te_reduction_length(tensor) < MIN_BALANCED_SIDE)
        return false;

    bool constants[TE_MAX_TENSORS];
    te_find_constants(program, constants);
    for (int side = 0; side < 2; side++) {
        const TeExpr *data = tensor->body->args[side], *weights = tensor->body->args[!side];
        if (data->op == TE_LOAD && weights->op == TE_LOAD && !constants[data->index] &&
            !(data->axes >> (rank - 1) & 1) && reads_whole_matrix(program, tensor, weights)) {
            *product = (ProductStage){stage, tensor, data, weights};
            return true;
        }
    }
    return false;
}

Weights product_weights(const TeProgram *program, const ProductStage *product, const void *values) {
    const TeTensor *tensor = &program->tensors[product->weights->index];
    return (Weights){tensor->type, sym_shape_value(&tensor->shape), values,
                     .summed_dimensions =
                         weights_summed_dimensions(product->weights, product->stage->shape.rank)};
}
