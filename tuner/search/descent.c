/* A local search around the best schedule. Evolution follows the cost model, which is blind to some changes
 * and wrong about others. So here the model only ranks the results of one mutator, and the mutators take
 * turns. */
#include "tuner/search/descent.h"

#include "tuner/search/mutate.h"

enum { TRIES = 300 };
/* A neighbour's predicted time grows by this share for each better one that the same mutator made. */
#define PRICE_OF_A_TURN 0.04

typedef struct {
    SearchCandidate *candidate;
    double price_ms;
} PricedNeighbour;

static int compare_offers(const void *a, const void *b) {
    const PricedNeighbour *one = a, *other = b;
    return (one->price_ms > other->price_ms) - (one->price_ms < other->price_ms);
}

static void take_turns(GPtrArray *candidates) {
    g_autoptr(GArray) offers = g_array_new(false, false, sizeof(PricedNeighbour));
    for (guint i = 0; i < candidates->len; i++) {
        PricedNeighbour offer = {candidates->pdata[i], 0};
        int turns = 0;
        for (guint earlier = 0; earlier < i; earlier++)
            turns += ((const SearchCandidate *)candidates->pdata[earlier])->origin == offer.candidate->origin;
        offer.price_ms = offer.candidate->predicted_ms * (1 + PRICE_OF_A_TURN * turns);
        g_array_append_val(offers, offer);
    }
    g_array_sort(offers, compare_offers);
    for (guint i = 0; i < offers->len; i++)
        candidates->pdata[i] = g_array_index(offers, PricedNeighbour, i).candidate;
}

tn_status descent_offer(Pool *pool, const Schedule *best, Predictor *predict, void *context, Error *err) {
    LoopTree *parent = NULL;
    if (loop_tree_build(pool->arena, best, &parent, &(Error){0}) != TN_OK)
        return TN_OK;
    for (int tries = 0; tries < TRIES; tries++) {
        g_autoptr(Arena) arena = arena_new();
        const char *origin = NULL;
        LoopTree *child = mutate(pool->space, arena, parent, best, &origin);
        pool_add_tree(pool, child, origin);
    }
    TRY(pool_evolve(pool, &(Evolution){.predict = predict, .context = context}, err));
    take_turns(pool->candidates);
    return TN_OK;
}
