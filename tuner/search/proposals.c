/* Each batch evolves a fresh pool from the fastest schedules so far, and takes its most promising members.
 *
 * Each of the space's programs is searched separately, and gets trials as long as it might still win. The
 * estimate is a poor judge between two algorithms, so it rules out only a program that is far behind. */
#include "schedule/data/text.h"
#include "tuner/search/default.h"
#include "tuner/search/descent.h"
#include "tuner/search/prior_records.h"
#include "tuner/search/search_state.h"
#include "tuner/search/static_search.h"

#include <math.h>
#include <string.h>

enum {
    CARRIED = 24,           /* promising ones that were not measured, and seed the next */
    EXPLORING_TRIES = 200,  /* to find one new schedule */
    FAMILIES_PER_BATCH = 4, /* at least, while there are that many */
    FIRST_TRIALS = 2,       /* of each program */
    FIRST_RESTART_TRIALS = 8,
    TRANSFERS_PER_BATCH = 2,
};
/* After N trials, a program is assumed to be able to get 1 + OPTIMISM / sqrt(N) times as fast. */
#define OPTIMISM 0.6
/* Exploring ignores the learned model, but skips a schedule whose estimate is this many times the best
 * one's. */
#define HOPELESS_RATIO 1.6
#define UNLIKELY_RATIO 1.2 /* the same for a descent, by the whole cost model */
#define RESTART_GROWTH 1.5
#define MIN_SHARE 0.4 /* of the population, however few trials are wanted */

typedef struct {
    Search *search;
    Arena *arena;
    Proposal *proposals;
    int count;

    /* Of the program that is being searched. */
    int program;
    Pool *pool;
    const SearchCandidate *elites[MAX_ELITES];
    int elite_count;
} ProposalBatch;

static bool propose_text(ProposalBatch *batch, const char *text, const char *origin, double predicted_ms) {
    if (!search_mark_seen(batch->search, text))
        return false;
    batch->search->programs[batch->program].trials++;
    batch->proposals[batch->count++] =
        (Proposal){arena_copy(batch->arena, text, strlen(text) + 1), origin, predicted_ms};
    return true;
}

static bool propose(ProposalBatch *batch, const SearchCandidate *candidate, const char *origin) {
    const char *text = schedule_print(batch->pool->arena, candidate->schedule);
    return search_allows_packing(batch->search, text) &&
           propose_text(batch, text, origin, candidate->predicted_ms);
}

static const SearchCandidate *seed(ProposalBatch *batch, const char *text, const char *origin) {
    const Schedule *schedule = space_parse(batch->search->space, batch->pool->arena, text);
    return schedule ? pool_add(batch->pool, schedule, origin) : NULL;
}

static void seed_pool(ProposalBatch *batch) {
    const ProgramSearch *state = &batch->search->programs[batch->program];
    batch->elite_count = 0;
    for (const MeasuredSchedule *fast = state->elites; fast->text; fast++) {
        const SearchCandidate *elite = seed(batch, fast->text, "record");
        if (elite)
            batch->elites[batch->elite_count++] = elite;
    }
    for (guint i = 0; i < state->carried->len; i++)
        seed(batch, state->carried->pdata[i], "carried");
    if (batch->search->sizes)
        size_group_seed(batch->search->sizes, batch->pool, batch->program);
}

/* Takes the pool's best until the batch has `wanted`. Candidates that the model cannot tell apart would teach
 * it nothing, so with `diverse` it takes one of each prediction, and few of each family. */
static void exploit(ProposalBatch *batch, int wanted, bool diverse) {
    const SearchCandidate **taken = ARENA_NEW(batch->pool->arena, const SearchCandidate *, wanted + 1);
    int count = 0, room = wanted - batch->count;
    for (guint i = 0; i < batch->pool->candidates->len && batch->count < wanted; i++) {
        const SearchCandidate *candidate = batch->pool->candidates->pdata[i];
        int relatives = 0;
        bool is_duplicate = false;
        for (int t = 0; diverse && t < count; t++) {
            relatives += taken[t]->family == candidate->family;
            is_duplicate |= taken[t]->predicted_ms == candidate->predicted_ms;
        }
        if (!is_duplicate && relatives * FAMILIES_PER_BATCH < room &&
            propose(batch, candidate, candidate->origin))
            taken[count++] = candidate;
    }
}

/* Proposes mutations of the fastest schedules, and fresh samples, without asking the learned model. */
static void explore(ProposalBatch *batch, int wanted) {
    const Space *space = batch->search->space;
    if (batch->pool->candidates->len == 0)
        return;
    const SearchCandidate *best = batch->elite_count ? batch->elites[0] : batch->pool->candidates->pdata[0];
    const CostModel *model = batch->search->model;
    double bound_ms = HOPELESS_RATIO * cost_model_estimate(model, &best->features);
    for (int tries = 0; tries < EXPLORING_TRIES && batch->count < wanted; tries++) {
        const SearchCandidate *candidate;
        if (batch->elite_count == 0 || space_chance(space, 0.3)) {
            candidate = pool_add_sample(batch->pool, batch->program);
        } else {
            const SearchCandidate *mate = batch->elites[space_pick(space, batch->elite_count)];
            candidate = pool_add_child(batch->pool, (space_chance(space, 0.6) ? best : mate)->schedule,
                                       mate->schedule);
        }
        if (candidate && cost_model_estimate(model, &candidate->features) < bound_ms)
            propose(batch, candidate, "explore");
    }
}

static void carry_over(ProgramSearch *state, const Pool *pool, int program) {
    g_ptr_array_set_size(state->carried, 0);
    for (guint i = 0; i < pool->candidates->len && state->carried->len < CARRIED; i++) {
        const SearchCandidate *candidate = pool->candidates->pdata[i];
        if (candidate->program == program)
            g_ptr_array_add(state->carried, g_strdup(schedule_print(pool->arena, candidate->schedule)));
    }
}

static tn_status predict(void *context, const Features *const candidates[], int count, double latencies_ms[],
                         Error *err) {
    const Search *search = context;
    return cost_model_predict(search->model, search->group, candidates, count, latencies_ms, err);
}

static double static_best_ms(const Search *search, const ProgramSearch *state) {
    return state->static_best.estimated_ms > 0 ? cost_model_estimate(search->model, &state->static_best)
                                               : INFINITY;
}

static double least_static_ms(const Search *search) {
    double least_ms = INFINITY;
    for (int p = 0; p < search->space->program_count; p++)
        least_ms = fmin(least_ms, static_best_ms(search, &search->programs[p]));
    return least_ms;
}

/* Proposes what apply-best takes with no records. The static search that finds it also seeds each program's
 * first pool. */
static void propose_default(ProposalBatch *batch) {
    Search *search = batch->search;
    g_autoptr(GRand) random = g_rand_new_with_seed(STATIC_SEARCH_SEED);
    Space space = *search->space;
    space.random = random;
    g_autoptr(Pool) pool = pool_new(&space);
    const SearchCandidate *best = static_search(pool);
    for (int p = 0; p < space.program_count; p++) {
        carry_over(&search->programs[p], pool, p);
        if (pool_best(pool, p))
            search->programs[p].static_best = pool_best(pool, p)->features;
    }
    const char *text = schedule_print(pool->arena, best->schedule);
    double estimated_ms = best->predicted_ms;
    if (search->sibling) {
        const char *theirs =
            default_schedule(pool->arena, search->sibling, &space.target, space.threads, NULL);
        text = sibling_schedule(pool->arena, space.task, search->sibling, theirs, &space.target,
                                space.threads, &estimated_ms);
    }
    if (search->sizes) {
        text = size_group_default(search->sizes, search->member);
        estimated_ms = estimate_schedule_ms(space.task, text, &space.target, space.threads);
    }
    batch->program = space_program_number(&space, space_parse(&space, pool->arena, text)->program);
    propose_text(batch, text, "default", estimated_ms);
    search->has_default = true;
}

/* No default is a fast product, so their static searches wait until the task gets trials to spend. */
static void seed_fast_products(Search *search) {
    const Space *space = search->space;
    for (int p = space->program_count - space->fast_product_count; p < space->program_count; p++) {
        g_autoptr(Pool) pool = pool_new(space);
        const SearchCandidate *best = static_search_of_program(pool, search->model, p);
        carry_over(&search->programs[p], pool, p);
        if (best)
            search->programs[p].static_best = best->features;
    }
    search->has_fast_products = true;
}

/* A prior record was measured to be the best for a similar task, so it needs no approval from the learned
 * model. */
static void propose_transfers(ProposalBatch *batch, int wanted) {
    Search *search = batch->search;
    g_autoptr(Pool) pool = batch->pool = pool_new(search->space);
    const SearchCandidate *transfers[MAX_TRANSFERS];
    int count = transfer_prior_records(pool, search->prior_records, search->prior_record_count, transfers);
    double least_ms = least_static_ms(search);
    for (int i = 0; i < count && batch->count < wanted; i++) {
        batch->program = transfers[i]->program;
        if (cost_model_estimate(search->model, &transfers[i]->features) < HOPELESS_RATIO * least_ms)
            propose(batch, transfers[i], "transfer");
    }
}

/* A schedule that proves good at two sizes saves the kernel an alternative. */
static void propose_best_of_other_size(ProposalBatch *batch) {
    Search *search = batch->search;
    g_autoptr(Pool) pool = batch->pool = pool_new(search->space);
    size_group_add_others(search->sizes, search->member, pool);
    for (guint i = 0; i < pool->candidates->len; i++) {
        const SearchCandidate *other = pool->candidates->pdata[i];
        batch->program = other->program;
        if (cost_model_estimate(search->model, &other->features) < UNLIKELY_RATIO * least_static_ms(search) &&
            propose(batch, other, other->origin))
            return;
    }
}

/* Evolution refines a schedule, but seldom moves several of its stages at once, and static searches of one
 * program end up to 20% apart. So a search from nothing is tried whenever a program's trials have grown by
 * half. One in every batch would take longer than all the rest of the job. */
static void propose_restart(ProposalBatch *batch) {
    ProgramSearch *state = &batch->search->programs[batch->program];
    if (state->trials < MAX(FIRST_RESTART_TRIALS, RESTART_GROWTH * state->restarted_at))
        return;
    state->restarted_at = state->trials;

    g_autoptr(Pool) own = pool_new(batch->search->space);
    const SearchCandidate *found = static_search_of_program(own, batch->search->model, batch->program);
    found = found ? pool_add(batch->pool, found->schedule, "restart") : NULL;
    if (found)
        propose(batch, found, found->origin);
}

/* Fills the batch up to `wanted` from one program, as far as it has schedules left. */
static tn_status propose_from(ProposalBatch *batch, int program, int wanted, Error *err) {
    Search *search = batch->search;
    ProgramSearch *state = &search->programs[program];
    g_autoptr(Pool) pool = batch->pool = pool_new(search->space);
    batch->program = program;
    pool->packing = search->sizes ? size_group_packing(search->sizes, search->space, program) : NULL;
    seed_pool(batch);
    if (!pool->packing && !(search->options.without & PART_RESTARTS))
        propose_restart(batch);
    /* A program's first evolution gets more generations. It starts from the static search, which assumes a
     * typical core and not this machine. */
    double effort = static_search_effort(search->space->programs[program]);
    double generations = search->options.generations * (state->trials < FIRST_TRIALS ? effort : sqrt(effort));
    /* The population shrinks with the number of schedules wanted, or searching would take longer than
     * measuring. */
    int room = wanted - batch->count;
    double population =
        search->options.population * CLAMP((double)room / search->options.batch, MIN_SHARE, 1);
    Evolution evolution = {
        program, (int)ceil(population / effort), (int)ceil(population), (int)lround(generations), predict,
        search};
    TRY(pool_evolve(pool, &evolution, err));
    int exploring = room > FIRST_TRIALS ? MAX(room * search->options.explore_percent / 100, 1) : 0;
    exploit(batch, wanted - exploring, true);
    explore(batch, wanted);
    exploit(batch, wanted, false);
    carry_over(state, pool, program);
    return TN_OK;
}

/* Null if none has a result. */
static const ProgramSearch *fastest_program(const Search *search) {
    const ProgramSearch *fastest = NULL;
    for (const ProgramSearch *state = search->programs;
         state < search->programs + search->space->program_count; state++)
        if (state->elites[0].text &&
            (!fastest || state->elites[0].latency_ms < fastest->elites[0].latency_ms))
            fastest = state;
    return fastest;
}

/* The latency to expect of a program with no result: its estimate, scaled by how far the fastest program's
 * measurement lies from that program's estimate. */
static double guess_ms(const Search *search, const ProgramSearch *state) {
    const ProgramSearch *fastest = fastest_program(search);
    double own_ms = static_best_ms(search, state);
    return fastest && isfinite(own_ms)
               ? own_ms * fastest->elites[0].latency_ms / static_best_ms(search, fastest)
               : own_ms;
}

/* The least latency that a program can be hoped to reach. */
static double optimistic_ms(const Search *search, const ProgramSearch *state) {
    if (!state->elites[0].text && state->trials >= FIRST_TRIALS)
        return INFINITY;
    double latency_ms = state->elites[0].text ? state->elites[0].latency_ms : guess_ms(search, state);
    return latency_ms / (1 + OPTIMISM / sqrt(MAX(state->trials, 1)));
}

static int choose_program(const Search *search, const bool has_served[]) {
    int chosen = -1;
    for (int p = 0; p < search->space->program_count; p++)
        if (!has_served[p] && (chosen < 0 || optimistic_ms(search, &search->programs[p]) <
                                                 optimistic_ms(search, &search->programs[chosen])))
            chosen = p;
    return chosen;
}

static tn_status propose_neighbours(ProposalBatch *batch, int wanted, Error *err) {
    Search *search = batch->search;
    const ProgramSearch *state = fastest_program(search);
    g_autoptr(Pool) pool = batch->pool = pool_new(search->space);
    const Schedule *best = state ? space_parse(search->space, pool->arena, state->elites[0].text) : NULL;
    if (!best)
        return TN_OK;
    batch->program = (int)(state - search->programs);
    TRY(descent_offer(pool, best, predict, search, err));
    double bound_ms = INFINITY;
    for (guint i = 0; i < pool->candidates->len && batch->count < wanted; i++) {
        const SearchCandidate *neighbour = pool->candidates->pdata[i];
        bound_ms = fmin(bound_ms, UNLIKELY_RATIO * neighbour->predicted_ms);
        if (neighbour->predicted_ms < bound_ms)
            propose(batch, neighbour, "descent");
    }
    return TN_OK;
}

static void propose_at_random(ProposalBatch *batch, int wanted) {
    const Space *space = batch->search->space;
    g_autoptr(Pool) pool = batch->pool = pool_new(space);
    for (int tries = 0; tries < EXPLORING_TRIES && batch->count < wanted; tries++) {
        batch->program = space_pick(space, space->program_count);
        const SearchCandidate *sample = pool_add_sample(pool, batch->program);
        if (sample)
            propose(batch, sample, sample->origin);
    }
}

void search_begin_descent(Search *search) {
    search->descends = !(search->options.without & PART_DESCENT);
}

tn_status search_propose(Search *search, Arena *arena, int count, Proposal proposals[], int *proposed,
                         Error *err) {
    ProposalBatch batch = {.search = search, .arena = arena, .proposals = proposals};
    if (search->sizes && size_group_is_settled(search->sizes) && !search->keeps_packing)
        search_follow_packing(search);
    if (search->options.without & PART_EVOLUTION) {
        propose_at_random(&batch, count);
        *proposed = batch.count;
        return TN_OK;
    }
    if (!search->has_default && count > 0)
        propose_default(&batch);
    if (!search->has_fast_products && batch.count < count)
        seed_fast_products(search);
    if (batch.count < count && !(search->options.without & PART_TRANSFER))
        propose_transfers(&batch, MIN(batch.count + TRANSFERS_PER_BATCH, count));
    search->prior_record_count = 0;
    if (search->sizes && batch.count < count && !(search->options.without & PART_TRANSFER))
        propose_best_of_other_size(&batch);
    if (search->descends && batch.count < count)
        TRY(propose_neighbours(&batch, count, err));
    search->descends = false;

    bool has_served[SPACE_MAX_PROGRAMS] = {false};
    for (int p = 0; search->sizes && p < search->space->program_count; p++)
        has_served[p] = !size_group_allows_program(search->sizes, search->space, p);
    for (int p; batch.count < count && (p = choose_program(search, has_served)) >= 0;) {
        int missing = search->space->program_count > 1 ? FIRST_TRIALS - search->programs[p].trials : 0;
        TRY(propose_from(&batch, p, missing > 0 ? MIN(batch.count + missing, count) : count, err));
        has_served[p] = missing <= 0 || search->programs[p].trials < FIRST_TRIALS;
    }
    *proposed = batch.count;
    return TN_OK;
}
