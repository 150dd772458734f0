#include "tuner/default.h"

#include "schedule/plain.h"
#include "schedule/text.h"
#include "tuner/evolve.h"

enum { SEED = 1, POPULATION = 200, GENERATIONS = 8 };
/* A record was measured and the default was not, so the record stays unless the estimate speaks clearly. */
#define RECORD_ADVANTAGE 1.3

/* The plain schedule is always legal, so the pool is never empty. */
static const Candidate *best_by_estimate(Pool *pool) {
    Error err;
    pool_add(pool, space_parse(pool->space, pool->arena, schedule_plain_text(pool->arena, pool->space->task)),
             "plain");
    if (pool_evolve(pool, POPULATION, GENERATIONS, NULL, NULL, &err) != TN_OK)
        g_assert_not_reached();
    return pool->candidates->pdata[0];
}

const char *default_schedule(Arena *arena, const TeProgram *task, const Target *target, int threads,
                             double *estimated_ms) {
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    g_autoptr(Arena) scratch = arena_new();
    g_autoptr(Pool) pool = pool_new(space_new(scratch, task, target, threads, random));
    const Candidate *best = best_by_estimate(pool);
    if (estimated_ms)
        *estimated_ms = best->predicted_ms;
    return schedule_print(arena, best->schedule);
}

const char *adapted_schedule(Arena *arena, const TeProgram *task, const char *schedule, const Target *target,
                             int threads) {
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    g_autoptr(Arena) scratch = arena_new();
    const Space *space = space_new(scratch, task, target, threads, random);
    Draft draft = {.schedule = space_parse(space, scratch, schedule)};
    if (!draft.schedule)
        return NULL;
    g_autoptr(Pool) pool = pool_new(space);
    const Candidate *record =
        space_complete(space, scratch, &draft) ? pool_add(pool, draft.schedule, "record") : NULL;
    const Candidate *best = best_by_estimate(pool);
    if (record && record->predicted_ms <= RECORD_ADVANTAGE * best->predicted_ms)
        best = record;
    return schedule_print(arena, best->schedule);
}
