#include "tuner/sketch/space.h"

#include "base/integer.h"
#include "costmodel/pretrained.h"
#include "schedule/data/text.h"
#include "schedule/lower/precondition.h"
#include "te/text.h"
#include "te/verify.h"

#include <math.h>
#include <string.h>

/* Whether the rewrite runs at all the sizes at which the task does. */
static bool needs_no_more(const TeProgram *task, const TeProgram *rewrite) {
    g_autoptr(GArray) needed = te_conditions(rewrite), given = te_conditions(task);
    for (guint n = 0; n < needed->len; n++) {
        TeCondition need = g_array_index(needed, TeCondition, n);
        bool is_met = false;
        for (guint g = 0; g < given->len && !is_met; g++)
            is_met = size_at_most(g_array_index(given, TeCondition, g).slack, need.slack);
        if (!is_met)
            return false;
    }
    return true;
}

/* Adds a rewrite to the space, unless it is null or cannot be read back. A record holds its rewrite as text,
 * and the parser refuses one that is too long, or whose indices it cannot prove to be in range. */
static bool offer(Space *space, Arena *arena, const TeProgram *rewrite) {
    g_autoptr(Arena) scratch = arena_new();
    const char *text = rewrite ? te_print(scratch, rewrite) : NULL;
    TeProgram *parsed;
    Error err;
    if (!text || te_parse(scratch, text, "rewrite", &parsed, &err) != TN_OK ||
        !needs_no_more(space->task, rewrite))
        return false;
    space->texts[space->program_count] = arena_printf(arena, "%s", text);
    space->programs[space->program_count++] = rewrite;
    return true;
}

/* Null unless the rewrite applies, and the accuracy tests of its data and weights can be built. */
static const TeProgram *winograd_rewrite(const Space *space, Arena *arena, WinogradVariant variant) {
    const TeProgram *rewrite = rewrite_winograd_variant(arena, space->winograd_source, variant);
    g_autoptr(Arena) scratch = arena_new();
    WinogradUse use;
    Precondition precondition;
    Error err;
    bool is_testable =
        rewrite && winograd_find_use(scratch, space->task, rewrite, &use, &err) == TN_OK &&
        precondition_loop_tree(scratch, space->task, &use, &space->target, &precondition, &err) == TN_OK;
    return is_testable ? rewrite : NULL;
}

int space_add_winograd(Space *space, Arena *arena, WinogradVariant variant) {
    for (int p = 0; p < space->program_count; p++)
        if (space->variants[p].joins_phases == variant.joins_phases &&
            memcmp(space->variants[p].tiles, variant.tiles, sizeof variant.tiles) == 0)
            return p;
    if (space->program_count == SPACE_MAX_PROGRAMS ||
        !offer(space, arena, winograd_rewrite(space, arena, variant)))
        return -1;
    space->variants[space->program_count - 1] = variant;
    return space->program_count - 1;
}

static bool has_matrices(const Target *target) {
    for (DotKind kind = DOT_FIRST_MATRIX; kind < DOT_KIND_COUNT; kind++)
        if (target->dots[kind].bytes > 0)
            return true;
    return false;
}

static bool wants_matrices(const Space *space) {
    return has_matrices(&space->target);
}

static bool wants_threads(const Space *space) {
    return space->threads > 1;
}

/* With AVX2, a conversion has units of its own, and costs a tile of multiply-adds nothing. */
static bool converts_on_multipliers(const Space *space) {
    enum { AVX2_BYTES = 32 };
    return space->target.vector_bytes != AVX2_BYTES;
}

/* With the rows in the lanes, the other factor is broadcast, which is quick only from f32. */
static const TeProgram *transpose_rows(Arena *arena, const TeProgram *program) {
    const TeProgram *transposed = rewrite_transpose_rows(arena, program);
    return transposed ? rewrite_hoist_widening(arena, transposed) : NULL;
}

/* Rewrites whose results compete with the task: each that applies adds one more program to search. */
static const struct {
    const TeProgram *(*rewrite)(Arena *arena, const TeProgram *program);
    bool (*is_wanted)(const Space *space); /* null for always */
} ALTERNATIVES[] = {
    {rewrite_join_window, wants_matrices},
    {rewrite_split_reduction, wants_threads},
    {transpose_rows, NULL},
    {rewrite_unpack_weights, NULL},
    {rewrite_widen_weights, converts_on_multipliers},
};
_Static_assert(2 + G_N_ELEMENTS(ALTERNATIVES) <= SPACE_MAX_DIRECT_PROGRAMS, "the task may take two places");

Space *space_new_direct(Arena *arena, const TeProgram *task, const Target *target, int threads,
                        GRand *random) {
    Space *space = ARENA_NEW(arena, Space, 1);
    *space = (Space){
        .target = *target, .threads = threads, .random = random, .task = task, .symbols = te_symbols(task)};

    /* Merging axes and converting factors lose no good schedule, so their result takes the place of the
     * task. */
    const TeProgram *merged = rewrite_merge_axes(arena, task);
    const TeProgram *unfitted =
        rewrite_hoist_clamps(arena, rewrite_zero_points(arena, merged ? merged : task, target));
    const TeProgram *fitted = rewrite_fit_factors(arena, unfitted, target);
    /* Matrix instructions need no conversion, so with those the converted program is only a second choice. */
    const TeProgram *first = has_matrices(target) ? unfitted : fitted;
    if (first == task || !offer(space, arena, first))
        space->programs[space->program_count++] = task;
    if (first != fitted)
        offer(space, arena, fitted);

    const TeProgram *base = space->programs[0];
    for (size_t a = 0; a < G_N_ELEMENTS(ALTERNATIVES); a++)
        if (!ALTERNATIVES[a].is_wanted || ALTERNATIVES[a].is_wanted(space))
            offer(space, arena, ALTERNATIVES[a].rewrite(arena, base));
    space->winograd_source = rewrite_widen_factors(arena, merged && base != task ? merged : task);
    space_limit_memory(space);
    return space;
}

Space *space_new(Arena *arena, const TeProgram *task, const Target *target, int threads, GRand *random) {
    Space *space = space_new_direct(arena, task, target, threads, random);
    WinogradVariant variants[MAX_WINOGRAD_VARIANTS];
    int count = winograd_choose_variants(arena, space->winograd_source,
                                         target->vector_bytes / (int)sizeof(float), variants);
    for (int i = 0; i < count; i++)
        space_add_winograd(space, arena, variants[i]);
    return space;
}

/* Winograd's method saves far more of a convolution with stride 1. */
static bool has_dense_windows(const Space *space, Arena *arena) {
    ConvolutionStage convolution;
    return convolution_find(arena, space->programs[0], &convolution) && convolution.windows[0].stride == 1;
}

void space_add_fast_products(Space *space, Arena *arena) {
    static const FastProduct METHODS[SPACE_MAX_FAST_PRODUCTS] = {
        {.has_pairs = true}, {.has_strassen = true}, {.has_strassen = true, .has_pairs = true}};
    if (has_dense_windows(space, arena))
        return;
    int lanes = space->target.vector_bytes / (int)sizeof(float);
    for (int m = 0; m < SPACE_MAX_FAST_PRODUCTS; m++)
        space->fast_product_count +=
            offer(space, arena, rewrite_fast_products(arena, space->programs[0], METHODS[m], lanes));
}

int space_program_number(const Space *space, const TeProgram *program) {
    int number = space->program_count - 1;
    while (number > 0 && space->programs[number] != program)
        number--;
    return number;
}

Schedule *space_parse(const Space *space, Arena *arena, const char *text) {
    Schedule *schedule;
    Error err;
    if (schedule_parse(arena, space->task, text, &schedule, &err) != TN_OK)
        return NULL;
    /* Crossover and space_program_number compare programs by address, so use the space's own copy. */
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
