#include "tuner/search/default.h"

#include "schedule/data/text.h"
#include "tuner/search/static_search.h"

/* A record was measured and the default was not, so the record is kept unless its estimate is this many times
 * the default's. */
#define RECORD_ADVANTAGE 1.3

const char *default_schedule(Arena *arena, const TeProgram *task, const Target *target, int threads,
                             double *estimated_ms) {
    g_autoptr(GRand) random = g_rand_new_with_seed(STATIC_SEARCH_SEED);
    g_autoptr(Arena) scratch = arena_new();
    g_autoptr(Pool) pool = pool_new(space_new(scratch, task, target, threads, random));
    const SearchCandidate *best = static_search(pool);
    if (estimated_ms)
        *estimated_ms = best->predicted_ms;
    return schedule_print(arena, best->schedule);
}

const char *default_direct_schedule(Arena *arena, const TeProgram *task, const Target *target, int threads) {
    g_autoptr(GRand) random = g_rand_new_with_seed(STATIC_SEARCH_SEED);
    g_autoptr(Arena) scratch = arena_new();
    g_autoptr(Pool) pool = pool_new(space_new_direct(scratch, task, target, threads, random));
    return schedule_print(arena, static_search(pool)->schedule);
}

const char *adapted_schedule(Arena *arena, const TeProgram *task, const char *schedule, const Target *target,
                             int threads) {
    g_autoptr(GRand) random = g_rand_new_with_seed(STATIC_SEARCH_SEED);
    g_autoptr(Arena) scratch = arena_new();
    const Space *space = space_new(scratch, task, target, threads, random);
    Draft draft = {.schedule = space_parse(space, scratch, schedule)};
    if (!draft.schedule)
        return NULL;
    g_autoptr(Pool) pool = pool_new(space);
    const SearchCandidate *record =
        space_complete(space, scratch, &draft) ? pool_add(pool, draft.schedule, "record") : NULL;
    const SearchCandidate *best = static_search(pool);
    if (record && record->predicted_ms <= RECORD_ADVANTAGE * best->predicted_ms)
        best = record;
    return schedule_print(arena, best->schedule);
}
