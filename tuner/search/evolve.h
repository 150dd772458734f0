/* Evolution: the best of a pool of schedules breed, and their children join it. Private to this folder. */
#pragma once

#include "tuner/sketch/space.h"

typedef struct {
    const Schedule *schedule;
    const char *origin;
    Features features;
    double predicted_ms;
    uint64_t family; /* equal for candidates with the same places and register tiles */
    int program;     /* which of the space's it schedules */
} SearchCandidate;

/* Fills in `latencies_ms` for new candidates. */
typedef tn_status Predictor(void *context, const Features *const candidates[], int count,
                            double latencies_ms[], Error *err);

typedef struct {
    const Space *space;
    Arena *arena;
    GPtrArray *candidates; /* after each step, the most promising first */
    GHashTable *known;     /* the hashes of schedules */
    GHashTable *stages;    /* by hash, the stages that candidates share */
    int scored;            /* how many of them have a prediction */
    const char *packing;   /* the loop_tree_packing that new candidates must have, or null for any */
} Pool;

Pool *pool_new(const Space *space);
void pool_free(Pool *pool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pool, pool_free)

/* These return the new candidate, or null for a schedule that is illegal, that the pool has, or that packs
 * its weights in another way than the pool wants. */
SearchCandidate *pool_add(Pool *pool, const Schedule *schedule, const char *origin);
SearchCandidate *pool_add_tree(Pool *pool, LoopTree *tree, const char *origin);
SearchCandidate *pool_add_sample(Pool *pool, int program);
SearchCandidate *pool_add_child(Pool *pool, const Schedule *parent, const Schedule *mate);

/* The most promising candidate of one program, or null. */
const SearchCandidate *pool_best(const Pool *pool, int program);

/* Each program evolves by itself: one with many stages starts far behind, and would never get to breed. */
typedef struct {
    int program;
    int samples, population, generations; /* `population` children in each generation */
    Predictor *predict;                   /* null goes by the estimate, and then evolving cannot fail */
    void *context;
} Evolution;

MUST_USE tn_status pool_evolve(Pool *pool, const Evolution *evolution, Error *err);
