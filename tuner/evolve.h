/* Evolution: the best of a pool of schedules breed, and their children join it. Private to this folder. */
#pragma once

#include "costmodel/feature_vector.h"
#include "tuner/space.h"

typedef struct {
    const Schedule *schedule;
    const char *origin;
    Features features;
    double predicted_ms;
    uint64_t family; /* equal for candidates with the same places and register tiles */
    int number;      /* in order of joining */
} Candidate;

/* Fills in `latencies_ms` for new candidates. */
typedef tn_status Predictor(void *context, const Features *const candidates[], int count,
                            double latencies_ms[], Error *err);

typedef struct {
    const Space *space;
    Arena *arena;
    GPtrArray *candidates; /* after each step, the most promising first */
    GHashTable *known;
    int scored; /* how many of them have a prediction */
} Pool;

Pool *pool_new(const Space *space);
void pool_free(Pool *pool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pool, pool_free)

/* These return the new candidate, or null for a schedule that is illegal or that the pool has. */
Candidate *pool_add(Pool *pool, const Schedule *schedule, const char *origin);
Candidate *pool_add_sample(Pool *pool);
Candidate *pool_add_child(Pool *pool, const Schedule *parent, const Schedule *mate);

/* Adds `population` samples, then that many children for each generation. A null `predict` goes by the
 * estimate, and then this cannot fail. */
MUST_USE tn_status pool_evolve(Pool *pool, int population, int generations, Predictor *predict, void *context,
                               Error *err);
