#include "tuner/default.h"

#include "schedule/text.h"
#include "tuner/survey.h"

/* A record was measured and the default was not, so the record stays unless the estimate speaks clearly. */
#define RECORD_ADVANTAGE 1.3
/* What one copy of the weights is worth. */
#define SIBLING_ADVANTAGE 1.25

const char *default_schedule(Arena *arena, const TeProgram *task, const Target *target, int threads,
                             double *estimated_ms) {
    g_autoptr(GRand) random = g_rand_new_with_seed(SURVEY_SEED);
    g_autoptr(Arena) scratch = arena_new();
    g_autoptr(Pool) pool = pool_new(space_new(scratch, task, target, threads, random));
    const Candidate *best = survey_space(pool);
    if (estimated_ms)
        *estimated_ms = best->predicted_ms;
    return schedule_print(arena, best->schedule);
}

const char *adapted_schedule(Arena *arena, const TeProgram *task, const char *schedule, const Target *target,
                             int threads) {
    g_autoptr(GRand) random = g_rand_new_with_seed(SURVEY_SEED);
    g_autoptr(Arena) scratch = arena_new();
    const Space *space = space_new(scratch, task, target, threads, random);
    Draft draft = {.schedule = space_parse(space, scratch, schedule)};
    if (!draft.schedule)
        return NULL;
    g_autoptr(Pool) pool = pool_new(space);
    const Candidate *record =
        space_complete(space, scratch, &draft) ? pool_add(pool, draft.schedule, "record") : NULL;
    const Candidate *best = survey_space(pool);
    if (record && record->predicted_ms <= RECORD_ADVANTAGE * best->predicted_ms)
        best = record;
    return schedule_print(arena, best->schedule);
}

static bool has_same_stages(const TeProgram *one, const TeProgram *other) {
    for (int t = 0; t < one->count && one->count == other->count; t++) {
        const TeTensor *a = &one->tensors[t], *b = &other->tensors[t];
        if (a->kind != b->kind || a->shape.rank != b->shape.rank || a->reduce_count != b->reduce_count)
            return false;
    }
    return one->count == other->count;
}

/* The loops stay, and are stretched or cut to the new extents. */
static const Candidate *transplant(Pool *pool, const Schedule *foreign) {
    const Space *space = pool->space;
    for (int p = 0; foreign && p < space->program_count; p++) {
        if (!has_same_stages(space->programs[p], foreign->program))
            continue;
        Draft draft = {.schedule = schedule_copy(pool->arena, foreign)};
        draft.schedule->program = space->programs[p];
        draft.schedule->is_rewritten = space->programs[p] != space->task;
        if (space_complete(space, pool->arena, &draft))
            return pool_add(pool, draft.schedule, "sibling");
    }
    return NULL;
}

const char *sibling_schedule(Arena *arena, const TeProgram *task, const TeProgram *sibling,
                             const char *schedule, const Target *target, int threads, double *estimated_ms) {
    g_autoptr(GRand) random = g_rand_new_with_seed(SURVEY_SEED);
    g_autoptr(Arena) scratch = arena_new();
    g_autoptr(Pool) pool = pool_new(space_new(scratch, task, target, threads, random));
    const Candidate *kin = transplant(
        pool, space_parse(space_new(scratch, sibling, target, threads, random), scratch, schedule));
    const Candidate *best = survey_space(pool);
    if (kin && kin->predicted_ms <= SIBLING_ADVANTAGE * best->predicted_ms)
        best = kin;
    if (estimated_ms)
        *estimated_ms = best->predicted_ms;
    return schedule_print(arena, best->schedule);
}
