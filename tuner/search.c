/* Each batch evolves a fresh pool from the fastest schedules so far, and takes its most promising members. */
#include "tuner/search.h"

#include "schedule/text.h"
#include "tuner/default.h"
#include "tuner/evolve.h"

#include <string.h>

enum {
    LEADERS = 12,           /* measured schedules that seed a pool */
    CARRIED = 24,           /* promising ones that were not measured, and seed the next */
    EXPLORING_TRIES = 200,  /* to find one new schedule */
    FAMILIES_PER_BATCH = 4, /* at least, while there are that many */
};
/* Exploring ignores the learned model, but not an estimate that is this many times the leader's. */
#define HOPELESS_RATIO 1.6

typedef struct {
    char *text;
    double latency_ms;
} Leader;

struct Search {
    Arena *arena;
    GRand *random;
    const Space *space;
    CostModel *model;
    int group;
    SearchOptions options;
    GHashTable *seen; /* digests of all that were proposed or observed; their texts would fill a daemon */
    Leader leaders[LEADERS + 1]; /* the fastest first */
    GPtrArray *carried;          /* texts */
    const TeProgram *sibling;    /* or null */
    bool has_default;
};

Search *search_new(const TeProgram *task, const Target *target, int threads, CostModel *model,
                   const SearchOptions *options, uint64_t seed) {
    Search *search = g_new0(Search, 1);
    search->arena = arena_new();
    search->random = g_rand_new_with_seed_array((guint32[]){(guint32)seed, (guint32)(seed >> 32)}, 2);
    search->space = space_new(search->arena, task, target, threads, search->random);
    search->model = model;
    search->group = cost_model_add_group(model);
    search->options = *options;
    search->seen = g_hash_table_new(NULL, NULL);
    search->carried = g_ptr_array_new_with_free_func(g_free);
    return search;
}

void search_set_sibling(Search *search, const TeProgram *sibling) {
    search->sibling = sibling;
}

void search_free(Search *search) {
    if (!search)
        return;
    g_ptr_array_unref(search->carried);
    for (int l = 0; l < LEADERS; l++)
        g_free(search->leaders[l].text);
    g_hash_table_unref(search->seen);
    g_rand_free(search->random);
    arena_free(search->arena);
    g_free(search);
}

/* Returns whether the schedule is new. */
static bool mark_seen(Search *search, const char *text) {
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_MD5);
    void *digest[2];
    g_checksum_update(checksum, (const guchar *)text, -1);
    g_checksum_get_digest(checksum, (guint8 *)digest, &(gsize){sizeof digest});
    return g_hash_table_add(search->seen, digest[0]);
}

static void rank(Search *search, const char *text, double latency_ms) {
    Leader *leaders = search->leaders;
    int place = LEADERS;
    for (; place > 0 && (!leaders[place - 1].text || latency_ms < leaders[place - 1].latency_ms); place--)
        leaders[place] = leaders[place - 1];
    leaders[place] = (Leader){g_strdup(text), latency_ms};
    g_clear_pointer(&leaders[LEADERS].text, g_free);
}

void search_observe(Search *search, const char *schedule, double latency_ms) {
    mark_seen(search, schedule);
    if (!(latency_ms > 0))
        return;
    g_autoptr(Arena) arena = arena_new();
    const Schedule *parsed = space_parse(search->space, arena, schedule);
    Plan *plan;
    Error err;
    if (!parsed || plan_build(arena, parsed, &plan, &err) != TN_OK)
        return;
    Features features;
    features_extract(plan, &search->space->target, search->space->threads, &features);
    cost_model_add(search->model, search->group, &features, latency_ms);
    rank(search, schedule, latency_ms);
}

typedef struct {
    Search *search;
    Pool *pool;
    Arena *arena;
    Proposal *proposals;
    int count;
    const Candidate *leaders[LEADERS];
    int leader_count;
} Batch;

static bool propose_text(Batch *batch, const char *text, const char *origin, double predicted_ms) {
    if (!mark_seen(batch->search, text))
        return false;
    batch->proposals[batch->count++] =
        (Proposal){arena_copy(batch->arena, text, strlen(text) + 1), origin, predicted_ms};
    return true;
}

static bool propose(Batch *batch, const Candidate *candidate, const char *origin) {
    return propose_text(batch, schedule_print(batch->pool->arena, candidate->schedule), origin,
                        candidate->predicted_ms);
}

static const Candidate *seed(Batch *batch, const char *text, const char *origin) {
    const Schedule *schedule = space_parse(batch->search->space, batch->pool->arena, text);
    return schedule ? pool_add(batch->pool, schedule, origin) : NULL;
}

static void seed_pool(Batch *batch) {
    Search *search = batch->search;
    for (const Leader *fast = search->leaders; fast->text; fast++) {
        const Candidate *leader = seed(batch, fast->text, "record");
        if (leader)
            batch->leaders[batch->leader_count++] = leader;
    }
    for (guint i = 0; i < search->carried->len; i++)
        seed(batch, search->carried->pdata[i], "carried");
}

/* Takes the pool's best until the batch has `wanted`. Candidates that the model cannot tell apart would teach
 * it nothing, so with `diverse` it takes one of each prediction, and few of each family. */
static void exploit(Batch *batch, int wanted, bool diverse) {
    const Candidate **taken = ARENA_NEW(batch->pool->arena, const Candidate *, wanted + 1);
    int count = 0;
    for (guint i = 0; i < batch->pool->candidates->len && batch->count < wanted; i++) {
        const Candidate *candidate = batch->pool->candidates->pdata[i];
        int relatives = 0;
        bool is_twin = false;
        for (int t = 0; diverse && t < count; t++) {
            relatives += taken[t]->family == candidate->family;
            is_twin |= taken[t]->predicted_ms == candidate->predicted_ms;
        }
        if (!is_twin && relatives * FAMILIES_PER_BATCH < wanted &&
            propose(batch, candidate, candidate->origin))
            taken[count++] = candidate;
    }
}

/* Neighbours of the leaders and fresh samples, which the learned model has no say in. */
static void explore(Batch *batch, int wanted) {
    const Space *space = batch->search->space;
    if (batch->pool->candidates->len == 0)
        return;
    const Candidate *best = batch->leader_count ? batch->leaders[0] : batch->pool->candidates->pdata[0];
    for (int tries = 0; tries < EXPLORING_TRIES && batch->count < wanted; tries++) {
        const Candidate *candidate;
        if (batch->leader_count == 0 || space_chance(space, 0.3)) {
            candidate = pool_add_sample(batch->pool);
        } else {
            const Candidate *mate = batch->leaders[space_pick(space, batch->leader_count)];
            candidate = pool_add_child(batch->pool, (space_chance(space, 0.6) ? best : mate)->schedule,
                                       mate->schedule);
        }
        if (candidate && candidate->features.estimated_ms < HOPELESS_RATIO * best->features.estimated_ms)
            propose(batch, candidate, "explore");
    }
}

static void carry_over(Batch *batch) {
    g_ptr_array_set_size(batch->search->carried, 0);
    for (guint i = 0; i < MIN(batch->pool->candidates->len, CARRIED); i++) {
        const Candidate *candidate = batch->pool->candidates->pdata[i];
        g_ptr_array_add(batch->search->carried,
                        g_strdup(schedule_print(batch->pool->arena, candidate->schedule)));
    }
}

static tn_status predict(void *model, const Features *const candidates[], int count, double latencies_ms[],
                         Error *err) {
    return cost_model_predict(model, candidates, count, latencies_ms, err);
}

/* What apply-best takes with no records. */
static const char *first_schedule(const Search *search, Arena *arena, double *estimated_ms) {
    const Space *space = search->space;
    if (!search->sibling)
        return default_schedule(arena, space->task, &space->target, space->threads, estimated_ms);
    const char *theirs = default_schedule(arena, search->sibling, &space->target, space->threads, NULL);
    return sibling_schedule(arena, space->task, search->sibling, theirs, &space->target, space->threads,
                            estimated_ms);
}

tn_status search_propose(Search *search, Arena *arena, int count, Proposal proposals[], int *proposed,
                         Error *err) {
    const Space *space = search->space;
    g_autoptr(Pool) pool = pool_new(space);
    Batch batch = {.search = search, .pool = pool, .arena = arena, .proposals = proposals};
    if (!search->has_default && count > 0) {
        double estimated_ms;
        const char *text = first_schedule(search, pool->arena, &estimated_ms);
        propose_text(&batch, text, "default", estimated_ms);
        g_ptr_array_add(search->carried, g_strdup(text));
        search->has_default = true;
    }
    if (batch.count < count) {
        seed_pool(&batch);
        TRY(pool_evolve(pool, search->options.population, search->options.generations, predict, search->model,
                        err));
        int exploring = count - batch.count > 1 ? MAX(count * search->options.explore_percent / 100, 1) : 0;
        exploit(&batch, count - exploring, true);
        explore(&batch, count);
        exploit(&batch, count, false);
        carry_over(&batch);
    }
    *proposed = batch.count;
    return TN_OK;
}
