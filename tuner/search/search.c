/* Each batch evolves a fresh pool from the fastest schedules so far, and takes its most promising members.
 *
 * Each of the space's programs has a line of its own, which gets trials as long as it might still win. The
 * estimate is a poor judge between two algorithms, so it rules out only a line that is far behind. */
#include "tuner/search/search.h"

#include "base/digest.h"
#include "schedule/data/text.h"
#include "tuner/search/default.h"
#include "tuner/search/descent.h"
#include "tuner/search/survey.h"
#include "tuner/search/transfer.h"

#include <math.h>
#include <string.h>

enum {
    LEADERS = 12,           /* measured schedules that seed a pool */
    CARRIED = 24,           /* promising ones that were not measured, and seed the next */
    EXPLORING_TRIES = 200,  /* to find one new schedule */
    FAMILIES_PER_BATCH = 4, /* at least, while there are that many */
    FIRST_TRIALS = 2,       /* of each line */
    TRANSFERS_PER_BATCH = 2,
};
/* A line might still gain this much, over the root of the number of its trials. */
#define LINE_HOPE 0.6
/* Exploring ignores the learned model, but not an estimate that is this many times the leader's. */
#define HOPELESS_RATIO 1.6
#define UNLIKELY_RATIO 1.2 /* the same for a descent, by the whole cost model */
#define MIN_SHARE 0.4      /* of the population, however few trials are wanted */

typedef struct {
    char *text;
    double latency_ms;
} Leader;

typedef struct {
    Leader leaders[LEADERS + 1]; /* the fastest first */
    GPtrArray *carried;          /* texts */
    int trials;                  /* proposed or observed */
    Features surveyed;           /* of its best schedule by the estimate; zeros if it has none */
} Line;

struct Search {
    Arena *arena;
    GRand *random;
    const Space *space;
    CostModel *model;
    int group;
    SearchOptions options;
    GHashTable *seen; /* digests of all that were proposed or observed; their texts would fill a daemon */
    Line lines[SPACE_MAX_PROGRAMS];
    const TeProgram *sibling; /* or null */
    const Precedent *precedents;
    int precedent_count;
    bool has_default, descends;
};

Search *search_new(const TeProgram *task, const Target *target, int threads, CostModel *model,
                   const SearchOptions *options, uint64_t seed) {
    Search *search = g_new0(Search, 1);
    search->arena = arena_new();
    search->random = g_rand_new_with_seed_array((guint32[]){(guint32)seed, (guint32)(seed >> 32)}, 2);
    Space *space = space_new(search->arena, task, target, threads, search->random);
    space->ignores_pretraining = options->without & PART_PRETRAINING;
    search->space = space;
    search->model = model;
    search->group = cost_model_add_group(model);
    search->options = *options;
    search->seen = g_hash_table_new(NULL, NULL);
    for (int p = 0; p < search->space->program_count; p++)
        search->lines[p].carried = g_ptr_array_new_with_free_func(g_free);
    return search;
}

void search_set_sibling(Search *search, const TeProgram *sibling) {
    search->sibling = sibling;
}

void search_set_precedents(Search *search, const Precedent precedents[], int count) {
    search->precedents = precedents;
    search->precedent_count = count;
}

void search_free(Search *search) {
    if (!search)
        return;
    for (Line *line = search->lines; line < search->lines + search->space->program_count; line++) {
        g_ptr_array_unref(line->carried);
        for (int l = 0; l < LEADERS; l++)
            g_free(line->leaders[l].text);
    }
    g_hash_table_unref(search->seen);
    g_rand_free(search->random);
    arena_free(search->arena);
    g_free(search);
}

bool search_exclude(Search *search, uint64_t digest) {
    return g_hash_table_add(search->seen, GSIZE_TO_POINTER(digest));
}

/* Returns whether the schedule is new. */
static bool mark_seen(Search *search, const char *text) {
    return search_exclude(search, digest_of(text, strlen(text)));
}

static void rank(Line *line, const char *text, double latency_ms) {
    Leader *leaders = line->leaders;
    int place = LEADERS;
    for (; place > 0 && (!leaders[place - 1].text || latency_ms < leaders[place - 1].latency_ms); place--)
        leaders[place] = leaders[place - 1];
    leaders[place] = (Leader){g_strdup(text), latency_ms};
    g_clear_pointer(&leaders[LEADERS].text, g_free);
}

void search_observe(Search *search, const char *schedule, double latency_ms) {
    bool is_new = mark_seen(search, schedule);
    if (!(latency_ms > 0))
        return;
    g_autoptr(Arena) arena = arena_new();
    const Schedule *parsed = space_parse(search->space, arena, schedule);
    LoopTree *tree;
    Error err;
    if (!parsed || loop_tree_build(arena, parsed, &tree, &err) != TN_OK)
        return;
    Features features;
    space_describe(search->space, tree, &features);
    cost_model_add(search->model, search->group, &features, latency_ms);
    Line *line = &search->lines[space_program_number(search->space, parsed->program)];
    line->trials += is_new;
    rank(line, schedule, latency_ms);
}

typedef struct {
    Search *search;
    Arena *arena;
    Proposal *proposals;
    int count;

    /* Of the line at hand. */
    int program;
    Pool *pool;
    const Candidate *leaders[LEADERS];
    int leader_count;
} Batch;

static bool propose_text(Batch *batch, const char *text, const char *origin, double predicted_ms) {
    if (!mark_seen(batch->search, text))
        return false;
    batch->search->lines[batch->program].trials++;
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
    const Line *line = &batch->search->lines[batch->program];
    batch->leader_count = 0;
    for (const Leader *fast = line->leaders; fast->text; fast++) {
        const Candidate *leader = seed(batch, fast->text, "record");
        if (leader)
            batch->leaders[batch->leader_count++] = leader;
    }
    for (guint i = 0; i < line->carried->len; i++)
        seed(batch, line->carried->pdata[i], "carried");
}

/* Takes the pool's best until the batch has `wanted`. Candidates that the model cannot tell apart would teach
 * it nothing, so with `diverse` it takes one of each prediction, and few of each family. */
static void exploit(Batch *batch, int wanted, bool diverse) {
    const Candidate **taken = ARENA_NEW(batch->pool->arena, const Candidate *, wanted + 1);
    int count = 0, room = wanted - batch->count;
    for (guint i = 0; i < batch->pool->candidates->len && batch->count < wanted; i++) {
        const Candidate *candidate = batch->pool->candidates->pdata[i];
        int relatives = 0;
        bool is_twin = false;
        for (int t = 0; diverse && t < count; t++) {
            relatives += taken[t]->family == candidate->family;
            is_twin |= taken[t]->predicted_ms == candidate->predicted_ms;
        }
        if (!is_twin && relatives * FAMILIES_PER_BATCH < room && propose(batch, candidate, candidate->origin))
            taken[count++] = candidate;
    }
}

/* Neighbours of the leaders and fresh samples, which the learned model has no say in. */
static void explore(Batch *batch, int wanted) {
    const Space *space = batch->search->space;
    if (batch->pool->candidates->len == 0)
        return;
    const Candidate *best = batch->leader_count ? batch->leaders[0] : batch->pool->candidates->pdata[0];
    const CostModel *model = batch->search->model;
    double bound_ms = HOPELESS_RATIO * cost_model_estimate(model, &best->features);
    for (int tries = 0; tries < EXPLORING_TRIES && batch->count < wanted; tries++) {
        const Candidate *candidate;
        if (batch->leader_count == 0 || space_chance(space, 0.3)) {
            candidate = pool_add_sample(batch->pool, batch->program);
        } else {
            const Candidate *mate = batch->leaders[space_pick(space, batch->leader_count)];
            candidate = pool_add_child(batch->pool, (space_chance(space, 0.6) ? best : mate)->schedule,
                                       mate->schedule);
        }
        if (candidate && cost_model_estimate(model, &candidate->features) < bound_ms)
            propose(batch, candidate, "explore");
    }
}

static void carry_over(Line *line, const Pool *pool, int program) {
    g_ptr_array_set_size(line->carried, 0);
    for (guint i = 0; i < pool->candidates->len && line->carried->len < CARRIED; i++) {
        const Candidate *candidate = pool->candidates->pdata[i];
        if (candidate->program == program)
            g_ptr_array_add(line->carried, g_strdup(schedule_print(pool->arena, candidate->schedule)));
    }
}

static tn_status predict(void *context, const Features *const candidates[], int count, double latencies_ms[],
                         Error *err) {
    const Search *search = context;
    return cost_model_predict(search->model, search->group, candidates, count, latencies_ms, err);
}

static double surveyed_ms(const Search *search, const Line *line) {
    return line->surveyed.estimated_ms > 0 ? cost_model_estimate(search->model, &line->surveyed) : INFINITY;
}

/* Proposes what apply-best takes with no records. The survey that finds it also gives each line its start. */
static void propose_default(Batch *batch) {
    Search *search = batch->search;
    g_autoptr(GRand) random = g_rand_new_with_seed(SURVEY_SEED);
    Space space = *search->space;
    space.random = random;
    g_autoptr(Pool) pool = pool_new(&space);
    const Candidate *best = survey_space(pool);
    for (int p = 0; p < space.program_count; p++) {
        carry_over(&search->lines[p], pool, p);
        if (pool_best(pool, p))
            search->lines[p].surveyed = pool_best(pool, p)->features;
    }
    const char *text = schedule_print(pool->arena, best->schedule);
    double estimated_ms = best->predicted_ms;
    if (search->sibling) {
        const char *theirs =
            default_schedule(pool->arena, search->sibling, &space.target, space.threads, NULL);
        text = sibling_schedule(pool->arena, space.task, search->sibling, theirs, &space.target,
                                space.threads, &estimated_ms);
    }
    batch->program = space_program_number(&space, space_parse(&space, pool->arena, text)->program);
    propose_text(batch, text, "default", estimated_ms);
    search->has_default = true;
}

/* A neighbour's best was measured, so it needs no approval from the learned model. */
static void propose_transfers(Batch *batch, int wanted) {
    Search *search = batch->search;
    g_autoptr(Pool) pool = batch->pool = pool_new(search->space);
    const Candidate *transfers[MAX_TRANSFERS];
    int count = transfer_precedents(pool, search->precedents, search->precedent_count, transfers);
    double least_ms = INFINITY;
    for (const Line *line = search->lines; line < search->lines + search->space->program_count; line++)
        least_ms = fmin(least_ms, surveyed_ms(search, line));
    for (int i = 0; i < count && batch->count < wanted; i++) {
        batch->program = transfers[i]->program;
        if (cost_model_estimate(search->model, &transfers[i]->features) < HOPELESS_RATIO * least_ms)
            propose(batch, transfers[i], "transfer");
    }
}

/* Fills the batch up to `wanted` from one line, as far as it has schedules left. */
static tn_status propose_from(Batch *batch, int program, int wanted, Error *err) {
    Search *search = batch->search;
    Line *line = &search->lines[program];
    g_autoptr(Pool) pool = batch->pool = pool_new(search->space);
    batch->program = program;
    seed_pool(batch);
    /* A line's first evolution starts from a survey for another machine, and has further to go. */
    double effort = survey_effort(search->space->programs[program]);
    double generations = search->options.generations * (line->trials < FIRST_TRIALS ? effort : sqrt(effort));
    /* A part of a batch gets its part of the search, which would otherwise take longer than its trials. */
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
    carry_over(line, pool, program);
    return TN_OK;
}

/* Null if none has a result. */
static const Line *fastest_line(const Search *search) {
    const Line *fastest = NULL;
    for (const Line *line = search->lines; line < search->lines + search->space->program_count; line++)
        if (line->leaders[0].text &&
            (!fastest || line->leaders[0].latency_ms < fastest->leaders[0].latency_ms))
            fastest = line;
    return fastest;
}

/* What a line that has no result would take, going by the estimates of it and of the fastest line. */
static double guess_ms(const Search *search, const Line *line) {
    const Line *fastest = fastest_line(search);
    double own_ms = surveyed_ms(search, line);
    return fastest && isfinite(own_ms)
               ? own_ms * fastest->leaders[0].latency_ms / surveyed_ms(search, fastest)
               : own_ms;
}

/* The least latency that a line can be hoped to reach. */
static double line_hope_ms(const Search *search, const Line *line) {
    if (!line->leaders[0].text && line->trials >= FIRST_TRIALS)
        return INFINITY;
    double latency_ms = line->leaders[0].text ? line->leaders[0].latency_ms : guess_ms(search, line);
    return latency_ms / (1 + LINE_HOPE / sqrt(MAX(line->trials, 1)));
}

static int choose_line(const Search *search, const bool has_served[]) {
    int chosen = -1;
    for (int p = 0; p < search->space->program_count; p++)
        if (!has_served[p] && (chosen < 0 || line_hope_ms(search, &search->lines[p]) <
                                                 line_hope_ms(search, &search->lines[chosen])))
            chosen = p;
    return chosen;
}

static tn_status propose_neighbours(Batch *batch, int wanted, Error *err) {
    Search *search = batch->search;
    const Line *line = fastest_line(search);
    g_autoptr(Pool) pool = batch->pool = pool_new(search->space);
    const Schedule *best = line ? space_parse(search->space, pool->arena, line->leaders[0].text) : NULL;
    if (!best)
        return TN_OK;
    batch->program = (int)(line - search->lines);
    TRY(descent_offer(pool, best, predict, search, err));
    double bound_ms = INFINITY;
    for (guint i = 0; i < pool->candidates->len && batch->count < wanted; i++) {
        const Candidate *neighbour = pool->candidates->pdata[i];
        bound_ms = fmin(bound_ms, UNLIKELY_RATIO * neighbour->predicted_ms);
        if (neighbour->predicted_ms < bound_ms)
            propose(batch, neighbour, "descent");
    }
    return TN_OK;
}

static void propose_at_random(Batch *batch, int wanted) {
    const Space *space = batch->search->space;
    g_autoptr(Pool) pool = batch->pool = pool_new(space);
    for (int tries = 0; tries < EXPLORING_TRIES && batch->count < wanted; tries++) {
        batch->program = space_pick(space, space->program_count);
        const Candidate *sample = pool_add_sample(pool, batch->program);
        if (sample)
            propose(batch, sample, sample->origin);
    }
}

void search_begin_descent(Search *search) {
    search->descends = !(search->options.without & PART_DESCENT);
}

tn_status search_propose(Search *search, Arena *arena, int count, Proposal proposals[], int *proposed,
                         Error *err) {
    Batch batch = {.search = search, .arena = arena, .proposals = proposals};
    if (search->options.without & PART_EVOLUTION) {
        propose_at_random(&batch, count);
        *proposed = batch.count;
        return TN_OK;
    }
    if (!search->has_default && count > 0)
        propose_default(&batch);
    if (batch.count < count && !(search->options.without & PART_TRANSFER))
        propose_transfers(&batch, MIN(batch.count + TRANSFERS_PER_BATCH, count));
    search->precedent_count = 0;
    if (search->descends && batch.count < count)
        TRY(propose_neighbours(&batch, count, err));
    search->descends = false;
    bool has_served[SPACE_MAX_PROGRAMS] = {false};
    for (int p; batch.count < count && (p = choose_line(search, has_served)) >= 0;) {
        int missing = search->space->program_count > 1 ? FIRST_TRIALS - search->lines[p].trials : 0;
        TRY(propose_from(&batch, p, missing > 0 ? MIN(batch.count + missing, count) : count, err));
        has_served[p] = missing <= 0 || search->lines[p].trials < FIRST_TRIALS;
    }
    *proposed = batch.count;
    return TN_OK;
}
