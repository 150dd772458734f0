#include "tuner/survey.h"

#include "schedule/plain.h"

#include <math.h>

enum { POPULATION = 200, GENERATIONS = 8 };
/* A child changes one nest, so more nests take more generations; beyond some, a default must not wait. */
enum { MOST_EFFORT = 4 };
#define EFFORT_PER_NEST 0.7
/* Halfway, a program that is this many times slower than the best will not catch up. */
#define OUTRUN_RATIO 1.3

double survey_effort(const TeProgram *program) {
    bool constants[TE_MAX_TENSORS];
    te_find_constants(program, constants);
    int reductions = 0;
    for (int t = 0; t < program->count; t++)
        reductions += !constants[t] && program->tensors[t].reduce_count > 0;
    return CLAMP(1 + EFFORT_PER_NEST * (reductions - 1), 1, MOST_EFFORT);
}

static void evolve_half(Pool *pool, int program, int samples) {
    Error err;
    Evolution evolution = {program, samples, POPULATION,
                           .generations =
                               (int)lround(survey_effort(pool->space->programs[program]) * GENERATIONS / 2)};
    if (pool_evolve(pool, &evolution, &err) != TN_OK)
        g_assert_not_reached();
}

/* The plain schedule is always legal, so the pool is never empty. */
const Candidate *survey_space(Pool *pool) {
    const Space *space = pool->space;
    pool_add(pool, space_parse(space, pool->arena, schedule_plain_text(pool->arena, space->task)), "plain");
    for (int program = 0; program < space->program_count; program++)
        evolve_half(pool, program, (int)lround(POPULATION * sqrt(survey_effort(space->programs[program]))));
    double bound_ms = OUTRUN_RATIO * ((const Candidate *)pool->candidates->pdata[0])->predicted_ms;
    for (int program = 0; program < space->program_count; program++) {
        const Candidate *best = pool_best(pool, program);
        if (best && best->predicted_ms <= bound_ms)
            evolve_half(pool, program, 0);
    }
    return pool->candidates->pdata[0];
}
