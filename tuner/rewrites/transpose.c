/* A softmax of a product, as in attention, reduces the product's rows. With vectors along a row, each row
 * needs its lanes folded and ends in a masked tail, and the factor that gives the columns must be transposed
 * for every block of rows. Stored by columns, the rows are the lanes: all that goes, and only the block's own
 * rows of the other factor are transposed, so a block can be small enough for the first-level cache. */
#include "te/accuracy.h"
#include "tuner/rewrites/rewrite.h"

#include <string.h>

enum { MIN_ROWS = 8 }; /* fewer leave most lanes empty */

typedef struct {
    Arena *arena;
    const TeProgram *program;
    bool is_transposed[TE_MAX_TENSORS];
} Transposition;

static bool reads_transposed(const Transposition *transposition, const TeExpr *expr) {
    bool reads = expr->op == TE_LOAD && transposition->is_transposed[expr->index];
    for (int i = 0; i < expr->count && !reads; i++)
        reads = reads_transposed(transposition, expr->args[i]);
    return reads;
}

/* Marks the product and the maps that follow from it. True if only reductions read those, and one of them
 * that is no product reduces their rows. */
static bool mark_from(Transposition *transposition, int product) {
    const TeProgram *program = transposition->program;
    const SymShape *shape = &program->tensors[product].shape;
    bool reduces_rows = false;
    memset(transposition->is_transposed, 0, sizeof transposition->is_transposed);
    transposition->is_transposed[product] = true;

    for (int t = product + 1; t < program->count; t++) {
        const TeTensor *stage = &program->tensors[t];
        if (stage->kind != TE_STAGE || !reads_transposed(transposition, stage->body))
            continue;
        const TeExpr *term = stage->body->op == TE_SELECT ? stage->body->args[1] : stage->body;
        if (stage->reduce_count > 0)
            reduces_rows |=
                term->op == TE_LOAD && term->args[shape->rank - 1]->axes >> stage->shape.rank != 0;
        else if (!stage->is_output && sym_shape_equal(&stage->shape, shape))
            transposition->is_transposed[t] = true;
        else
            return false;
    }
    return reduces_rows;
}

static const TeExpr *transpose_load(const TeExpr *node, void *context) {
    const Transposition *transposition = context;
    if (node->op != TE_LOAD || !transposition->is_transposed[node->index])
        return node;
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0, row = node->count - 2; d < node->count; d++)
        indices[d] = node->args[d < row ? d : 2 * row + 1 - d];
    return te_load(transposition->arena, node->index, node->type, node->count, indices);
}

static void transpose_stage(Arena *arena, TeTensor *stage) {
    int row = stage->shape.rank - 2, column = row + 1;
    const TeExpr *axes[TE_MAX_AXES] = {NULL};
    for (int axis = 0; axis < te_axis_count(stage); axis++)
        axes[axis] = te_axis(arena, axis == row ? column : axis == column ? row : axis);
    stage->body = te_substitute(arena, stage->body, axes);

    Size rows = stage->shape.dims[row];
    stage->shape.dims[row] = stage->shape.dims[column];
    stage->shape.dims[column] = rows;
    memset(stage->axis_names, 0, sizeof stage->axis_names);
}

static const TeProgram *transpose(Transposition *transposition) {
    TeProgram *result = te_program_new(transposition->arena);
    for (int t = 0; t < transposition->program->count; t++) {
        TeTensor tensor = transposition->program->tensors[t];
        if (tensor.kind == TE_STAGE)
            tensor.body = te_rewrite(transposition->arena, tensor.body, transpose_load, transposition);
        if (transposition->is_transposed[t])
            transpose_stage(transposition->arena, &tensor);
        te_program_add(result, &tensor);
    }
    return result;
}

const TeProgram *rewrite_transpose_rows(Arena *arena, const TeProgram *program) {
    Transposition transposition = {.arena = arena, .program = program};
    for (int t = 0; t < program->count; t++) {
        const TeTensor *stage = &program->tensors[t];
        int rank = stage->shape.rank;
        if (stage->kind == TE_STAGE && !stage->is_output && te_sums_products(stage) && rank >= 2 &&
            size_typical(stage->shape.dims[rank - 2]) >= MIN_ROWS && mark_from(&transposition, t))
            return transpose(&transposition);
    }
    return NULL;
}
