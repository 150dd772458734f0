/* Weights that a sum of products widens as it loads them become a stage of their own. The search computes
 * that for a block of columns at a time, so with many rows each weight is widened once and not once for each
 * tile. */
#include "tuner/rewrites/rewrite.h"
#include "tuner/rewrites/splice.h"

/* With fewer, one register tile takes nearly all the rows anyway. */
enum { MIN_ROWS = 12 };

static bool is_worth_unpacking(const TeProgram *program, const TeTensor *stage) {
    const TeExpr *body = stage->body;
    if (stage->kind != TE_STAGE || stage->reduce_count == 0 || stage->reducer != TE_ADD ||
        body->op != TE_MUL || body->args[0]->op != TE_LOAD || body->args[1]->op == TE_LOAD ||
        !te_loads_only_in_place(program, body->args[1]) || (body->args[1]->axes & te_open_axes(stage)) ||
        __builtin_popcount(body->args[1]->axes) > SHAPE_MAX_RANK)
        return false;

    double rows = 1;
    for (int axis = 0; axis < stage->shape.rank; axis++)
        rows *= body->args[1]->axes >> axis & 1 ? 1 : (double)te_typical_extent(stage, axis);
    return rows >= MIN_ROWS;
}

/* Its dimensions are the terms, and then the columns. */
static const TeProgram *unpack(Arena *arena, const TeProgram *program, int t) {
    TeTensor stage = program->tensors[t], wide = {.kind = TE_STAGE, .type = stage.type};
    const TeExpr *weights = stage.body->args[1], *own[TE_MAX_AXES] = {NULL}, *indices[SHAPE_MAX_RANK];
    for (int step = 0, count = te_axis_count(&stage); step < count; step++) {
        int axis = (stage.shape.rank + step) % count;
        if (!(weights->axes >> axis & 1))
            continue;
        own[axis] = te_axis(arena, wide.shape.rank);
        indices[wide.shape.rank] = te_axis(arena, axis);
        wide.shape.dims[wide.shape.rank++] = te_axis_size(&stage, axis);
    }
    wide.body = te_substitute(arena, weights, own);

    Splice splice = splice_begin(arena, program, t);
    const TeExpr *load =
        te_load(arena, splice_add(&splice, wide, "wide"), wide.type, wide.shape.rank, indices);
    stage.body = te_binary(arena, TE_MUL, stage.body->args[0], load);
    return splice_finish(&splice, &stage);
}

static const TeProgram *unpack_all(Arena *arena, const TeProgram *program, bool are_floats) {
    const TeProgram *result = program;
    for (int t = program->count - 1; t >= 0 && result; t--)
        if (is_worth_unpacking(result, &result->tensors[t]) &&
            (result->tensors[t].body->args[1]->op == TE_CAST) == are_floats)
            result = unpack(arena, result, t);
    return result == program ? NULL : result;
}

const TeProgram *rewrite_unpack_weights(Arena *arena, const TeProgram *program) {
    return unpack_all(arena, program, false);
}

const TeProgram *rewrite_widen_weights(Arena *arena, const TeProgram *program) {
    return unpack_all(arena, program, true);
}
