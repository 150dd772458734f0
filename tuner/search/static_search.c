/* The space's programs evolve side by side, a generation at a time. One is dropped when it has stopped
 * improving, or is too far behind to catch up. */
#include "tuner/search/static_search.h"

#include "schedule/data/plain.h"

#include <math.h>

enum { POPULATION = 200, GENERATIONS = 8 };
/* A mutation changes one nest, so a program with more nests needs more generations. The factor is limited,
 * because a user waits for default schedules. */
enum { MAX_EFFORT = 4 };
#define EFFORT_PER_NEST 0.7
/* A program with fewer steps than this has less to gain, and gets less of that effort. */
#define WORTHY_POINTS 2e7
/* After N generations, a program may be slower than the best by LASTING_SLACK + EARLY_SLACK / (N + 2). */
#define EARLY_SLACK 1.2
#define LASTING_SLACK 0.02
/* A program has stopped when it has not gained this much in PATIENCE * sqrt(effort) generations. */
#define NOTABLE_GAIN 0.005
#define PATIENCE 3.5

double static_search_effort(const TeProgram *program) {
    bool constants[TE_MAX_TENSORS];
    te_find_constants(program, constants);
    int reductions = 0;
    double points = 0;
    for (int t = 0; t < program->count; t++) {
        if (constants[t] || program->tensors[t].reduce_count == 0)
            continue;
        reductions++;
        points += te_stage_points(&program->tensors[t]);
    }
    double extra = CLAMP(EFFORT_PER_NEST * (reductions - 1), 0, MAX_EFFORT - 1);
    return 1 + extra * fmin(sqrt(points / WORTHY_POINTS), 1);
}

typedef struct {
    double effort;
    double marked_ms; /* its best after the last notable gain... */
    int marked_at;    /* ...which came after so many generations */
    bool is_out;
} ProgramProgress;

static tn_status estimate(void *model, const Features *const candidates[], int count, double latencies_ms[],
                          Error *err) {
    (void)err;
    for (int i = 0; i < count; i++)
        latencies_ms[i] = cost_model_estimate(model, candidates[i]);
    return TN_OK;
}

static void evolve(Pool *pool, const CostModel *model, int program, int samples, int generations) {
    Evolution evolution = {program, samples, POPULATION, generations, model ? estimate : NULL, (void *)model};
    if (pool_evolve(pool, &evolution, &(Error){0}) != TN_OK)
        g_assert_not_reached();
}

static bool stays_in(const Pool *pool, int program, int generations, ProgramProgress *progress) {
    const SearchCandidate *own = pool_best(pool, program);
    if (!own || generations >= lround(progress->effort * GENERATIONS))
        return false;
    const SearchCandidate *best = pool->candidates->pdata[0];
    if (own->predicted_ms < (1 - NOTABLE_GAIN) * progress->marked_ms) {
        progress->marked_ms = own->predicted_ms;
        progress->marked_at = generations;
    }
    /* A program of many nests starts far from its best. Winograd's are too slow to search to wait for. */
    double slack = EARLY_SLACK * (pool->space->variants[program].tiles[0] > 0 ? 1 : progress->effort);
    return generations - progress->marked_at < PATIENCE * sqrt(progress->effort) &&
           own->predicted_ms <= (1 + LASTING_SLACK + slack / (generations + 2)) * best->predicted_ms;
}

static void search_programs(Pool *pool, const CostModel *model, int first, int end) {
    ProgramProgress progress[SPACE_MAX_PROGRAMS];
    for (int p = first; p < end; p++) {
        progress[p] = (ProgramProgress){.effort = static_search_effort(pool->space->programs[p]),
                                        .marked_ms = INFINITY};
        evolve(pool, model, p, (int)lround(POPULATION * sqrt(progress[p].effort)), 0);
    }
    for (int generations = 0; generations < MAX_EFFORT * GENERATIONS; generations++) {
        for (int p = first; p < end; p++)
            progress[p].is_out = progress[p].is_out || !stays_in(pool, p, generations, &progress[p]);
        for (int p = first; p < end; p++)
            if (!progress[p].is_out)
                evolve(pool, model, p, 0, 1);
    }
}

/* The plain schedule is always legal, so the pool is never empty. */
const SearchCandidate *static_search(Pool *pool) {
    const Space *space = pool->space;
    pool_add(pool, space_parse(space, pool->arena, schedule_plain_text(pool->arena, space->task)), "plain");
    search_programs(pool, NULL, 0, space->program_count - space->fast_product_count);
    return pool->candidates->pdata[0];
}

const SearchCandidate *static_search_of_program(Pool *pool, const CostModel *model, int program) {
    search_programs(pool, model, program, program + 1);
    return pool_best(pool, program);
}
