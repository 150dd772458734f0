/* First the two programs' tensors are paired. Reductions are paired in their order, and so are the last
 * outputs. Then the tensors that two paired stages load in the same places are paired too. */
#include "tuner/search/transfer.h"

#include "tuner/sketch/rules.h"

#include <math.h>

/* For each tensor of either program, its counterpart in the other, or -1. */
typedef struct {
    const TeProgram *own, *foreign;
    int to_foreign[TE_MAX_TENSORS], to_own[TE_MAX_TENSORS];
} TensorPairing;

static int next_reduction(const TeProgram *program, int after) {
    for (int t = after + 1; t < program->count; t++)
        if (program->tensors[t].reduce_count > 0)
            return t;
    return -1;
}

static bool pair(TensorPairing *match, int own, int foreign) {
    const TeTensor *a = &match->own->tensors[own], *b = &match->foreign->tensors[foreign];
    if (match->to_foreign[own] >= 0 || match->to_own[foreign] >= 0 || a->kind != b->kind ||
        a->shape.rank != b->shape.rank || a->reduce_count != b->reduce_count)
        return false;
    match->to_foreign[own] = foreign;
    match->to_own[foreign] = own;
    return true;
}

/* Pairs the tensors that two bodies load in the same places. False if two tables differ in shape, as those of
 * two transforms do. */
static bool pair_loads(TensorPairing *match, const TeExpr *own, const TeExpr *foreign) {
    if (own->op != foreign->op)
        return true;
    if (own->op == TE_LOAD) {
        const TeTensor *a = &match->own->tensors[own->index], *b = &match->foreign->tensors[foreign->index];
        pair(match, own->index, foreign->index);
        return a->kind != TE_TABLE || b->kind != TE_TABLE || sym_shape_equal(&a->shape, &b->shape);
    }
    for (int i = 0; i < MIN(own->count, foreign->count); i++)
        if (!pair_loads(match, own->args[i], foreign->args[i]))
            return false;
    return true;
}

static bool match_programs(const TeProgram *own, const TeProgram *foreign, TensorPairing *match) {
    match->own = own;
    match->foreign = foreign;
    for (int t = 0; t < TE_MAX_TENSORS; t++)
        match->to_foreign[t] = match->to_own[t] = -1;
    int a = next_reduction(own, -1), b = next_reduction(foreign, -1);
    for (; a >= 0 && b >= 0; a = next_reduction(own, a), b = next_reduction(foreign, b))
        if (!pair(match, a, b))
            return false;
    if (a >= 0 || b >= 0)
        return false;
    if (!pair(match, own->count - 1, foreign->count - 1) && next_reduction(own, -1) < 0)
        return false;
    for (int t = own->count - 1; t >= 0; t--)
        if (own->tensors[t].kind == TE_STAGE && match->to_foreign[t] >= 0 &&
            !pair_loads(match, own->tensors[t].body, foreign->tensors[match->to_foreign[t]].body))
            return false;
    return true;
}

double program_distance(const TeProgram *one, const TeProgram *other) {
    TensorPairing match;
    if (!match_programs(one, other, &match))
        return INFINITY;
    double distance = 0;
    int first = next_reduction(one, -1);
    for (int t = first < 0 ? one->count - 1 : first; t >= 0; t = next_reduction(one, t)) {
        const TeTensor *a = &one->tensors[t], *b = &other->tensors[match.to_foreign[t]];
        for (int axis = 0; axis < te_axis_count(a); axis++)
            distance += fabs(log((double)te_typical_extent(a, axis) / (double)te_typical_extent(b, axis)));
    }
    return distance;
}

/* False if it runs inside a stage that has no counterpart. */
static bool transfer_stage(const TensorPairing *match, const StageSchedule *theirs, StageSchedule *stage) {
    *stage = *theirs;
    stage->pack_count = 0;
    for (int t = 0; t < match->own->count; t++) { /* in the order of our tensors */
        for (const Pack *pack = theirs->packs; pack < theirs->packs + theirs->pack_count; pack++) {
            if (pack->tensor != match->to_foreign[t])
                continue;
            stage->packs[stage->pack_count] = *pack;
            stage->packs[stage->pack_count++].tensor = t;
        }
    }
    if (stage->place == PLACE_INSIDE)
        stage->host = match->to_own[theirs->host];
    return stage->host >= 0;
}

static LoopTree *transfer_to(const Space *space, Arena *arena, const Schedule *foreign, int number) {
    const TeProgram *program = space->programs[number];
    TensorPairing match;
    if (!match_programs(program, foreign->program, &match))
        return NULL;
    Draft draft = {.schedule = schedule_new(arena, program, program != space->task)};
    for (int t = 0; t < program->count; t++) {
        StageSchedule *stage = draft.schedule->stages[t];
        if (stage && match.to_foreign[t] < 0)
            stage->place = PLACE_INLINE;
        else if (stage && !transfer_stage(&match, foreign->stages[match.to_foreign[t]], stage))
            return NULL;
    }
    /* No stage changes, but each epilogue finds its host, and what cannot be inlined gets loops. */
    rule_fusion(space, arena, &draft, program->count);
    return space_complete(space, arena, &draft);
}

SearchCandidate *pool_add_transfer(Pool *pool, const Schedule *foreign, int first_program,
                                   const char *origin) {
    g_autoptr(Arena) arena = arena_new();
    for (int p = first_program; p < pool->space->program_count; p++) {
        const LoopTree *tree = transfer_to(pool->space, arena, foreign, p);
        if (tree)
            return pool_add(pool, tree->schedule, origin);
    }
    return NULL;
}
