#include "tuner/search/evolve.h"

#include "schedule/loops/packing.h"
#include "tuner/search/mutate.h"

#include <math.h>
#include <string.h>

enum {
    CHILDREN_PER_PARENT = 6,
    PARENTS_PER_FAMILY = 3, /* so that one register tile cannot crowd out the others */
};

Pool *pool_new(const Space *space) {
    Pool *pool = g_new(Pool, 1);
    *pool =
        (Pool){space, arena_new(), g_ptr_array_new(), .known = g_hash_table_new(g_int64_hash, g_int64_equal),
               .stages = g_hash_table_new(g_int64_hash, g_int64_equal)};
    return pool;
}

void pool_free(Pool *pool) {
    if (!pool)
        return;
    g_hash_table_unref(pool->known);
    g_hash_table_unref(pool->stages);
    g_ptr_array_unref(pool->candidates);
    arena_free(pool->arena);
    g_free(pool);
}

static uint64_t mix(uint64_t hash, int64_t value) {
    hash = (hash ^ (uint64_t)value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

/* Only a contraction's register tile tells families apart, and not that of a Winograd transform, say. */
static bool is_contraction(const TeProgram *program, const TeTensor *stage) {
    const TeExpr *first = stage->body->op == TE_MUL ? stage->body->args[0] : stage->body;
    return stage->reduce_count > 0 &&
           (first->op != TE_LOAD || program->tensors[first->index].kind != TE_TABLE);
}

static uint64_t hash_dot(uint64_t hash, Dot dot) {
    if (dot.size > 0)
        hash = mix(mix(hash, dot.axis), dot.size);
    return dot.rows > 0 ? mix(mix(mix(hash, dot.row_axis), dot.rows), dot.depth) : hash;
}

static uint64_t hash_loop(int tensor, const Loop *loop) {
    return mix(mix(tensor, (loop->axis * LOOP_KIND_COUNT + loop->kind) * 2 + loop->is_open), loop->extent);
}

static uint64_t hash_stage(const Schedule *schedule, int tensor) {
    const StageSchedule *stage = schedule->stages[tensor];
    uint64_t hash = mix(mix(mix(1, tensor), stage->place), stage->host * SCHEDULE_MAX_LOOPS + stage->level);
    hash = hash_dot(mix(hash, stage->dot.block * 2 + stage->has_running_softmax), stage->dot);
    for (const Loop *loop = stage->loops; loop < stage->loops + stage->loop_count; loop++)
        hash = mix(hash, (int64_t)hash_loop(tensor, loop));
    for (const Pack *pack = stage->packs; pack < stage->packs + stage->pack_count; pack++)
        hash = mix(mix(mix(mix(hash, pack->tensor), pack->level), pack->prefetch_bytes), pack->block_bytes);
    return hash;
}

/* Places, dot products and register tiles define a family. */
static uint64_t hash_family(const Schedule *schedule, int program) {
    uint64_t hash = mix(mix(schedule->is_rewritten, program), schedule->program->count);
    for (int t = 0; t < schedule->program->count; t++) {
        const StageSchedule *stage = schedule->stages[t];
        const TeTensor *tensor = &schedule->program->tensors[t];
        if (!stage)
            continue;
        hash = hash_dot(mix(hash, stage->place), stage->dot);
        if (!is_contraction(schedule->program, tensor))
            continue;
        for (const Loop *loop = stage->loops; loop < stage->loops + stage->loop_count; loop++)
            if (loop->kind >= LOOP_UNROLLED && loop->axis < tensor->shape.rank)
                hash += hash_loop(t, loop);
    }
    return hash;
}

/* A child differs from its parent in few stages, and a stage takes a kilobyte. So the pool has each once. */
static Schedule *share_stages(Pool *pool, const Schedule *schedule, const uint64_t hashes[]) {
    Schedule *copy = arena_copy(pool->arena, schedule, sizeof *schedule);
    copy->stages = ARENA_NEW(pool->arena, StageSchedule *, schedule->program->count);
    for (int t = 0; t < schedule->program->count; t++) {
        if (!schedule->stages[t] || (copy->stages[t] = g_hash_table_lookup(pool->stages, &hashes[t])))
            continue;
        copy->stages[t] = arena_copy(pool->arena, schedule->stages[t], sizeof(StageSchedule));
        g_hash_table_insert(pool->stages, arena_copy(pool->arena, &hashes[t], sizeof hashes[t]),
                            copy->stages[t]);
    }
    return copy;
}

SearchCandidate *pool_add_tree(Pool *pool, LoopTree *tree, const char *origin) {
    if (!tree || loop_tree_wastes_memory(tree))
        return NULL;
    int program = space_program_number(pool->space, tree->program);
    uint64_t hashes[TE_MAX_TENSORS],
        hash = mix(mix(tree->schedule->is_rewritten, program), tree->program->count);
    for (int t = 0; t < tree->program->count; t++) {
        hashes[t] = tree->schedule->stages[t] ? hash_stage(tree->schedule, t) : 0;
        hash = mix(hash, (int64_t)hashes[t]);
    }
    if (g_hash_table_contains(pool->known, &hash))
        return NULL;
    g_hash_table_add(pool->known, arena_copy(pool->arena, &hash, sizeof hash));
    if (pool->packing && !g_str_equal(loop_tree_packing(tree), pool->packing))
        return NULL;

    SearchCandidate *candidate = ARENA_NEW(pool->arena, SearchCandidate, 1);
    candidate->schedule = share_stages(pool, tree->schedule, hashes);
    candidate->origin = origin;
    candidate->program = program;
    candidate->family = hash_family(tree->schedule, program);
    space_describe(pool->space, tree, &candidate->features);
    candidate->predicted_ms = candidate->features.estimated_ms * exp(candidate->features.correction);
    g_ptr_array_add(pool->candidates, candidate);
    return candidate;
}

static LoopTree *tree_or_null(Arena *arena, const Schedule *schedule) {
    LoopTree *tree;
    Error err;
    return loop_tree_build(arena, schedule, &tree, &err) == TN_OK ? tree : NULL;
}

SearchCandidate *pool_add(Pool *pool, const Schedule *schedule, const char *origin) {
    g_autoptr(Arena) arena = arena_new();
    return pool_add_tree(pool, tree_or_null(arena, schedule), origin);
}

SearchCandidate *pool_add_sample(Pool *pool, int program) {
    g_autoptr(Arena) arena = arena_new();
    return pool_add_tree(pool, space_sample(pool->space, arena, program), "sample");
}

static SearchCandidate *add_child(Pool *pool, const LoopTree *parent, const Schedule *mate) {
    g_autoptr(Arena) arena = arena_new();
    const char *origin = NULL;
    LoopTree *tree = mutate(pool->space, arena, parent, mate, &origin);
    /* Some mutations help only in combination. */
    while (tree && space_chance(pool->space, 0.25))
        tree = mutate(pool->space, arena, tree, mate, &origin);
    return pool_add_tree(pool, tree, origin);
}

SearchCandidate *pool_add_child(Pool *pool, const Schedule *parent, const Schedule *mate) {
    g_autoptr(Arena) arena = arena_new();
    const LoopTree *tree = tree_or_null(arena, parent);
    return tree ? add_child(pool, tree, mate) : NULL;
}

/* One step of an insertion sort: moves the first unsorted candidate behind all that are no slower. */
static void place_next(Pool *pool) {
    SearchCandidate **candidates = (SearchCandidate **)pool->candidates->pdata,
                    *next = candidates[pool->scored];
    int low = 0;
    for (int high = pool->scored; low < high;) {
        int middle = (low + high) / 2;
        if (candidates[middle]->predicted_ms <= next->predicted_ms)
            low = middle + 1;
        else
            high = middle;
    }
    memmove(&candidates[low + 1], &candidates[low],
            (size_t)(pool->scored++ - low) * sizeof(SearchCandidate *));
    candidates[low] = next;
}

static tn_status score(Pool *pool, Predictor *predict, void *context, Error *err) {
    int count = (int)pool->candidates->len - pool->scored;
    if (predict && count > 0) {
        SearchCandidate **fresh = (SearchCandidate **)pool->candidates->pdata + pool->scored;
        const Features **features = ARENA_NEW(pool->arena, const Features *, count);
        double *latencies_ms = ARENA_NEW(pool->arena, double, count);
        for (int i = 0; i < count; i++)
            features[i] = &fresh[i]->features;
        TRY(predict(context, features, count, latencies_ms, err));
        for (int i = 0; i < count; i++)
            fresh[i]->predicted_ms = latencies_ms[i];
    }
    while (count-- > 0)
        place_next(pool);
    return TN_OK;
}

static int select_parents(const Pool *pool, int program, const SearchCandidate *parents[], int most) {
    int count = 0;
    for (guint i = 0; i < pool->candidates->len && count < most; i++) {
        const SearchCandidate *candidate = pool->candidates->pdata[i];
        int relatives = 0;
        for (int p = 0; candidate->program == program && p < count; p++)
            relatives += parents[p]->family == candidate->family;
        if (candidate->program == program && relatives < PARENTS_PER_FAMILY)
            parents[count++] = candidate;
    }
    return count;
}

const SearchCandidate *pool_best(const Pool *pool, int program) {
    const SearchCandidate *best = NULL;
    select_parents(pool, program, &best, 1);
    return best;
}

static void breed(Pool *pool, const Evolution *evolution) {
    g_autoptr(Arena) arena = arena_new();
    int most = evolution->population / CHILDREN_PER_PARENT + 1;
    const SearchCandidate **parents = ARENA_NEW(arena, const SearchCandidate *, most);
    const LoopTree **trees = ARENA_NEW(arena, const LoopTree *, most);
    int count = select_parents(pool, evolution->program, parents, most);
    for (int i = 0; count > 0 && i < evolution->population; i++) {
        /* Squaring favours the best parents. */
        int parent = (int)(pow(g_rand_double(pool->space->random), 2) * count);
        if (!trees[parent])
            trees[parent] = tree_or_null(arena, parents[parent]->schedule);
        const Schedule *mate = parents[space_pick(pool->space, count)]->schedule;
        if (trees[parent])
            add_child(pool, trees[parent], mate);
    }
}

tn_status pool_evolve(Pool *pool, const Evolution *evolution, Error *err) {
    for (int i = 0; i < evolution->samples; i++)
        pool_add_sample(pool, evolution->program);
    TRY(score(pool, evolution->predict, evolution->context, err));
    for (int generation = 0; generation < evolution->generations; generation++) {
        breed(pool, evolution);
        TRY(score(pool, evolution->predict, evolution->context, err));
    }
    return TN_OK;
}
