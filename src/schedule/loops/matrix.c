/* The rules for a tile of matrix instructions. One factor is read in place, a row for each value of the row
 * axis. The other comes from a pack, a column for each lane. */
#include "base/integer.h"
#include "schedule/loops/steps.h"

/* Whether `index` is linear in these axes as it is written. The axes' ranges must not be used to simplify it,
 * because a tile's loops may run past them. */
static bool is_linear_in(const TeExpr *index, uint32_t axes) {
    bool is_linear =
        index->op == TE_AXIS || index->op == TE_ADD || index->op == TE_SUB || index->op == TE_MUL;
    for (int i = 0; i < index->count; i++)
        is_linear = is_linear && is_linear_in(index->args[i], axes);
    return is_linear || !(index->axes & axes);
}

/* Whether a row's terms lie side by side, and the rows a steady distance apart. */
static bool lies_in_rows(LoopTree *tree, const Nest *nest, const TeExpr *load, Dot dot) {
    for (int d = 0; d < load->count; d++) {
        Affine index;
        if (!affine_from_expr(&tree->symbols, load->args[d], nest->indexing.axes, &index) ||
            !is_linear_in(load->args[d], 1U << dot.axis | 1U << dot.row_axis))
            return false;
        int64_t step = 0;
        for (int i = 0; nest->indexing.axes[dot.axis].count > 0 && i < index.count; i++)
            step += index.terms[i].symbol == nest->indexing.axes[dot.axis].terms[0].symbol
                        ? index.terms[i].factor
                        : 0;
        if (step != (d == load->count - 1))
            return false;
    }
    return true;
}

bool nest_can_use_matrices(LoopTree *tree, const Nest *nest, Dot dot) {
    if (!nest_can_dot(nest, dot) || dot.row_axis >= nest->tensor->shape.rank ||
        (nest->region.variable_axes >> dot.axis & 1))
        return false;
    for (int side = 0; side < 2; side++) {
        const TeExpr *factor = nest->body.factors[side];
        if (factor->op != TE_LOAD || !(factor->axes >> dot.axis & 1) ||
            dot.size * dtype_info(factor->type)->bytes != DOT_WORD_BYTES)
            return false;
    }
    const TeExpr *rows = nest_row_factor(nest, dot), *columns = nest_column_factor(nest, dot);
    return (rows->axes >> dot.row_axis & 1) && !(columns->axes >> dot.row_axis & 1) &&
           (nest_column_axes(nest, dot) != 0) && lies_in_rows(tree, nest, rows, dot);
}

const TeExpr *nest_row_factor(const Nest *nest, Dot dot) {
    return nest->body.factors[nest->body.factors[1]->axes >> dot.row_axis & 1];
}

const TeExpr *nest_column_factor(const Nest *nest, Dot dot) {
    return nest->body.factors[!(nest->body.factors[1]->axes >> dot.row_axis & 1)];
}

uint32_t nest_column_axes(const Nest *nest, Dot dot) {
    uint32_t dimensions = (1U << nest->tensor->shape.rank) - 1;
    return dimensions & nest_column_factor(nest, dot)->axes & ~nest_row_factor(nest, dot)->axes;
}

DotKind nest_matrix_kind(const Nest *nest, const Target *target) {
    Dot dot = nest->stage->dot;
    if (dot.rows == 0)
        return DOT_KIND_COUNT;
    return dot_find_matrix(target->dots,
                           (DType[]){nest_row_factor(nest, dot)->type, nest_column_factor(nest, dot)->type});
}

static tn_status check_tile(const Nest *nest, Error *err) {
    Dot dot = nest->stage->dot;
    if (nest->tile.vector_axis < 0 || !(nest_column_axes(nest, dot) >> nest->tile.vector_axis & 1) ||
        nest->tile.lanes > MATRIX_SIDE)
        return error_set(err, "a matrix needs a vector of at most %d lanes, along the other factor alone",
                         MATRIX_SIDE);
    if (nest->tile.accumulators > MATRIX_MAX_SUMS)
        return error_set(err, "its tile has more than %d matrices of sums", MATRIX_MAX_SUMS);
    if (!nest_pack_of(nest, nest_column_factor(nest, dot)) || nest_pack_of(nest, nest_row_factor(nest, dot)))
        return error_set(err, "a matrix needs a pack of the factor that gives its columns, and of no other");
    for (const Nest *inner = nest; inner->region.parent; inner = inner->region.parent)
        if (inner->region.parent->stage->dot.rows > 0 &&
            inner->stage->level > inner->region.parent->tile.entry)
            return error_set(err, "the matrices are in use by the tile that it runs in");
    return TN_OK;
}

/* A matrix is always read whole. The last one along the rows starts early, so that it ends with them.
 * Along a variable axis, it reads a copy instead. */
static tn_status check_edges(const LoopTree *tree, const Nest *nest, Error *err) {
    Dot dot = nest->stage->dot;
    const PlacedTensor *source = &tree->tensors[nest_row_factor(nest, dot)->index];
    int64_t rows = nest->region.extents[dot.row_axis], terms = nest->region.extents[dot.axis];
    bool is_inner = source->nest && source->nest->region.depth > nest->region.depth;
    const TeExpr *load = nest_row_factor(nest, dot);
    for (int d = 0; d < load->count; d++)
        if ((load->args[d]->axes >> dot.row_axis & 1) && !size_is_fixed(source->stored->strides[d]))
            return error_set(err, "a matrix's rows must lie a fixed distance apart");
    if (!(nest->region.variable_axes >> dot.row_axis & 1) &&
        (rows < dot.rows || (rows % dot.rows != 0 && is_inner)))
        return error_set(err, "a matrix of %d rows would read beyond its factor", dot.rows);
    if (nest->tensor->type == DTYPE_I32 && tree->storages[source->storage].has_spare_word)
        terms = round_up(terms, dot.size); /* the pack's zeros cancel what follows a row */
    if (terms % stage_step(nest->stage, dot.axis) != 0)
        return error_set(err, "a matrix's terms must divide the sum's");
    return TN_OK;
}

tn_status loop_tree_check_matrices(LoopTree *tree, const Nest *nest, Error *err) {
    if (!nest_can_use_matrices(tree, nest, nest->stage->dot))
        return error_set(err,
                         "a matrix needs two loads of whole words, one of them with its terms side by side, "
                         "in rows along a dimension that the other lacks");
    TRY(check_tile(nest, err));
    return check_edges(tree, nest, err);
}
