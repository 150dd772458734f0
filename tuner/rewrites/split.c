#include "base/integer.h"
#include "te/scalar.h"
#include "tuner/rewrites/rewrite.h"
#include "tuner/rewrites/splice.h"

enum {
    MAX_RESULTS = 256, /* with more, threads can share the results themselves */
    MIN_TERMS = 2048,  /* with fewer, a barrier costs more than it saves */
    PARTS = 16,
};

static bool is_worth_splitting(const TeTensor *stage) {
    double results = sym_shape_typical_elements(&stage->shape);
    return stage->kind == TE_STAGE && stage->reduce_count > 0 &&
           size_typical(stage->reduce_extents[0]) >= PARTS && results <= MAX_RESULTS &&
           te_stage_points(stage) / results >= MIN_TERMS && stage->shape.rank < SHAPE_MAX_RANK &&
           te_axis_count(stage) < TE_MAX_AXES && stage->body->size < TE_MAX_EXPR_SIZE / 8;
}

/* The part's number is a new first dimension. */
static TeTensor partial_stage(Arena *arena, const TeTensor *stage) {
    int rank = stage->shape.rank;
    Size terms = stage->reduce_extents[0], length = size_ceil_div(terms, PARTS);
    Size parts = size_of(size_is_fixed(terms) ? ceil_div(size_value(terms), size_value(length)) : PARTS);
    TeTensor partial = {.kind = TE_STAGE, .type = stage->type, .reducer = stage->reducer};
    partial.shape = (SymShape){rank + 1, {parts}};
    partial.reduce_count = stage->reduce_count;
    const TeExpr *axes[TE_MAX_AXES] = {NULL};
    for (int axis = 0; axis < te_axis_count(stage); axis++) {
        axes[axis] = te_axis(arena, axis + 1);
        *(axis < rank ? &partial.shape.dims[axis + 1] : &partial.reduce_extents[axis - rank]) =
            axis == rank ? length : te_axis_size(stage, axis);
    }
    const TeExpr *start = te_binary(arena, TE_MUL, te_axis(arena, 0), te_size(arena, length));
    axes[rank] = te_binary(arena, TE_ADD, start, te_axis(arena, rank + 1));
    partial.body = te_substitute(arena, stage->body, axes);
    if (!size_equal(size_mul(parts, length), terms))
        partial.body =
            te_select(arena, te_binary(arena, TE_LT, axes[rank], te_size(arena, terms)), partial.body,
                      te_literal(arena, stage->type, te_scalar_identity(stage->reducer, stage->type)));
    return partial;
}

static TeTensor total_stage(Arena *arena, TeTensor stage, const TeTensor *partial, int partial_index) {
    int rank = stage.shape.rank;
    const TeExpr *indices[SHAPE_MAX_RANK] = {te_axis(arena, rank)};
    for (int d = 0; d < rank; d++)
        indices[d + 1] = te_axis(arena, d);
    stage.reduce_count = 1;
    stage.reduce_extents[0] = partial->shape.dims[0];
    stage.body = te_load(arena, partial_index, stage.type, rank + 1, indices);
    return stage;
}

const TeProgram *rewrite_split_reduction(Arena *arena, const TeProgram *program) {
    int chosen = -1;
    for (int t = 0; t < program->count; t++)
        if (is_worth_splitting(&program->tensors[t]) &&
            (chosen < 0 ||
             te_stage_points(&program->tensors[t]) > te_stage_points(&program->tensors[chosen])))
            chosen = t;
    if (chosen < 0)
        return NULL;
    Splice splice = splice_begin(arena, program, chosen);
    TeTensor partial = partial_stage(arena, &program->tensors[chosen]);
    TeTensor total =
        total_stage(arena, program->tensors[chosen], &partial, splice_add(&splice, partial, "part"));
    return splice_finish(&splice, &total);
}
