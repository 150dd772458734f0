#include "tuner/sketch/space.h"

#include "base/integer.h"
#include "costmodel/pretrained.h"
#include "schedule/data/text.h"
#include "schedule/lower/precondition.h"
#include "te/text.h"

#include <math.h>
#include <string.h>

/* With more tensors, nearly every draw of places has some stages computed many times over. */
enum { MANY_TENSORS = 32 };

/* A schedule holds its rewrite as text, which may be too long, or have an index too hard to verify. */
static bool offer(Space *space, Arena *arena, const TeProgram *rewrite) {
    g_autoptr(Arena) scratch = arena_new();
    const char *text = rewrite ? te_print(scratch, rewrite) : NULL;
    TeProgram *parsed;
    Error err;
    if (!text || te_parse(scratch, text, "rewrite", &parsed, &err) != TN_OK)
        return false;
    space->texts[space->program_count] = arena_printf(arena, "%s", text);
    space->programs[space->program_count++] = rewrite;
    return true;
}

/* Null unless its data and weights can be tested. */
static const TeProgram *winograd_rewrite(const Space *space, Arena *arena, FastFilter filter) {
    const TeProgram *rewrite = rewrite_fast_filter(arena, space->unfiltered, filter);
    g_autoptr(Arena) scratch = arena_new();
    WinogradUse use;
    Precondition precondition;
    Error err;
    bool is_testable =
        rewrite && winograd_find_use(scratch, space->task, rewrite, &use, &err) == TN_OK &&
        precondition_loop_tree(scratch, space->task, &use, &space->target, &precondition, &err) == TN_OK;
    return is_testable ? rewrite : NULL;
}

int space_offer_filter(Space *space, Arena *arena, FastFilter filter) {
    for (int p = 0; p < space->program_count; p++)
        if (space->filters[p].joins_phases == filter.joins_phases &&
            memcmp(space->filters[p].tiles, filter.tiles, sizeof filter.tiles) == 0)
            return p;
    if (space->program_count == SPACE_MAX_PROGRAMS ||
        !offer(space, arena, winograd_rewrite(space, arena, filter)))
        return -1;
    space->filters[space->program_count - 1] = filter;
    return space->program_count - 1;
}

static bool has_matrices(const Target *target) {
    for (DotKind kind = DOT_FIRST_MATRIX; kind < DOT_KIND_COUNT; kind++)
        if (target->dots[kind].bytes > 0)
            return true;
    return false;
}

Space *space_new_direct(Arena *arena, const TeProgram *task, const Target *target, int threads,
                        GRand *random) {
    Space *space = ARENA_NEW(arena, Space, 1);
    *space = (Space){.target = *target, .threads = threads, .random = random, .task = task};
    /* Merged axes allow every tiling that matters, and so do fitted factors, so they replace the task. Other
     * rewrites compete with it. */
    const TeProgram *merged = rewrite_merge_axes(arena, task);
    const TeProgram *fitted = rewrite_fit_factors(arena, merged ? merged : task, target);
    /* Matrices take their factors as they are. */
    const TeProgram *first = has_matrices(target) ? (merged ? merged : task) : fitted;
    if (first == task || !offer(space, arena, first))
        space->programs[space->program_count++] = task;
    if (first != fitted)
        offer(space, arena, fitted);
    const TeProgram *base = space->programs[0];
    if (has_matrices(target))
        offer(space, arena, rewrite_join_window(arena, base));
    space->unfiltered = rewrite_widen_factors(arena, merged && base != task ? merged : task);
    if (threads > 1)
        offer(space, arena, rewrite_split_reduction(arena, base));
    return space;
}

Space *space_new(Arena *arena, const TeProgram *task, const Target *target, int threads, GRand *random) {
    Space *space = space_new_direct(arena, task, target, threads, random);
    FastFilter filters[MAX_FAST_FILTERS];
    int count =
        offer_fast_filters(arena, space->unfiltered, target->vector_bytes / (int)sizeof(float), filters);
    for (int i = 0; i < count; i++)
        space_offer_filter(space, arena, filters[i]);
    return space;
}

int space_program_number(const Space *space, const TeProgram *program) {
    int number = space->program_count - 1;
    while (number > 0 && space->programs[number] != program)
        number--;
    return number;
}

typedef struct {
    LoopChooser chooser; /* first */
    const Space *space;
    Draft *draft;
} Completion;

static void choose_place(LoopChooser *chooser, LoopTree *tree, const Nest *nest) {
    const Completion *completion = (Completion *)chooser;
    Draft *draft = completion->draft;
    draft->needs_place[nest->host] = rule_location(
        completion->space, tree, nest, draft->schedule->stages[nest->host], draft->needs_place[nest->host]);
}

static bool choose_loops(LoopChooser *chooser, LoopTree *tree, const Nest *nest) {
    const Space *space = ((Completion *)chooser)->space;
    Draft *draft = ((Completion *)chooser)->draft;
    StageSchedule *stage = draft->schedule->stages[nest->host];
    bool anew = draft->needs_loops[nest->host];
    rule_dot(space, tree, nest, stage, anew);
    if (anew)
        rule_tiling(space, tree, nest, stage);
    if (anew && draft->is_fresh && !nest->in_prepare && space_chance(space, nest->parent ? 0.3 : 0.6))
        rule_blocking(space, tree, nest, draft);
    if (!schedule_fit_loops(draft->schedule, nest->host, nest->extents))
        return false;
    rule_parallel(space, nest, stage, anew || draft->needs_place[nest->host]);
    rule_packing(space, tree, nest, stage, anew);
    return schedule_fit_loops(draft->schedule, nest->host, nest->extents);
}

/* A choice that changes no code would be measured as a new candidate. */
static void drop_idle_prefetches(const LoopTree *tree, Schedule *schedule) {
    for (int n = 0; n < tree->nest_count; n++) {
        const Nest *nest = tree->nests[n];
        for (int p = 0; p < nest->stage->pack_count; p++)
            if (nest->packs[p].block_elements == 0)
                schedule->stages[nest->host]->packs[p].block_bytes = 0;
    }
}

LoopTree *space_complete(const Space *space, Arena *arena, Draft *draft) {
    Completion completion = {{choose_place, choose_loops}, space, draft};
    LoopTree *tree;
    Error err;
    if (loop_tree_choose(arena, draft->schedule, &completion.chooser, &tree, &err) != TN_OK)
        return NULL;
    drop_idle_prefetches(tree, draft->schedule);
    return tree;
}

LoopTree *space_sample(const Space *space, Arena *arena, int number) {
    const TeProgram *program = space->programs[number];
    Draft draft = {.schedule = schedule_new(arena, program, program != space->task)};
    rule_fusion(space, arena, &draft, -1);
    draft.is_fresh = program->count <= MANY_TENSORS || space_chance(space, 0.75);
    if (!draft.is_fresh)
        memset(draft.needs_place, 0, sizeof draft.needs_place); /* all stay at the root */
    return space_complete(space, arena, &draft);
}

Schedule *space_parse(const Space *space, Arena *arena, const char *text) {
    Schedule *schedule;
    Error err;
    if (schedule_parse(arena, space->task, text, &schedule, &err) != TN_OK)
        return NULL;
    /* Schedules of one program can be crossed, and know each other by its address. */
    g_autoptr(Arena) texts = arena_new();
    const char *printed = schedule->is_rewritten ? te_print(texts, schedule->program) : NULL;
    for (int i = 0; printed && i < space->program_count; i++)
        if (g_strcmp0(printed, space->texts[i]) == 0)
            schedule->program = space->programs[i];
    return schedule;
}

void space_describe(const Space *space, LoopTree *tree, Features *features) {
    features_extract(tree, &space->target, space->threads, features);
    if (!space->ignores_pretraining)
        pretrained_correct(features);
}

int space_pick(const Space *space, int count) {
    return g_rand_int_range(space->random, 0, count);
}

bool space_chance(const Space *space, double probability) {
    return g_rand_double(space->random) < probability;
}

int space_pick_weighted(const Space *space, const double weights[], int count) {
    double left = 0;
    for (int i = 0; i < count; i++)
        left += weights[i];
    left *= g_rand_double(space->random);
    int pick = 0;
    while (pick + 1 < count && left >= weights[pick])
        left -= weights[pick++];
    return pick;
}

int64_t space_pick_size(const Space *space, int64_t extent, int64_t most) {
    most = CLAMP(most, 1, extent);
    int64_t size = 1;
    for (int tries = 0; tries < 3; tries++) {
        /* Evenly over small ranges, and evenly in the logarithm over large ones. */
        size = most <= 32 ? 1 + space_pick(space, (int)most)
                          : (int64_t)llround(pow((double)most, g_rand_double(space->random)));
        if (extent % size == 0)
            return size;
    }
    return space_chance(space, 0.7) ? ceil_div(extent, ceil_div(extent, size)) : size;
}
