/* Applies the sketch rules, in order, to each nest of a draft while its loop tree is built. */
#include "tuner/sketch/rules.h"

#include "base/integer.h"

#include <string.h>

/* In a program with more tensors, nearly every random placement computes some stage many times over. */
enum { MANY_TENSORS = 32 };

/* Makes the loops cover the nest's region exactly, whatever the rules before it have left. */
static bool fit_loops(const RuleContext *context) {
    return schedule_fit_loops(context->draft->schedule, context->nest->host, context->nest->region.extents,
                              context->nest->region.open_axes);
}

/* A vector that a short region had cut down gets its lanes back if the region has grown. */
static bool regrow_vector(const RuleContext *context) {
    StageSchedule *stage = context->stage;
    int position = stage_first_loop(stage, LOOP_VECTOR);
    if (position < stage->loop_count && stage->dot.rows == 0)
        stage->loops[position].extent = round_up_to_power_of_two(stage->loops[position].extent);
    return true;
}

/* A rule sees what the rows above it have decided. */
static NestRule *const NEST_RULES[] = {
    rule_dot,      /* first, since it sets how much of an axis one step of a loop covers */
    rule_tiling,   /* replaces all loops and packs when it redraws */
    rule_blocking, /* adds loops outside those */
    regrow_vector, /* which fitting cuts down again if need be */
    fit_loops,     /* so that the next two see the true extents */
    rule_parallel, /* changes only the kinds of loops */
    rule_packing,  /* places copies among the loops */
    fit_loops,     /* last: it also gives equal loop nests equal text */
};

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
    const Completion *completion = (Completion *)chooser;
    Draft *draft = completion->draft;
    RuleContext context = {.space = completion->space,
                           .tree = tree,
                           .nest = nest,
                           .draft = draft,
                           .stage = draft->schedule->stages[nest->host],
                           .redraw = draft->needs_loops[nest->host]};

    for (size_t r = 0; r < G_N_ELEMENTS(NEST_RULES); r++)
        if (!NEST_RULES[r](&context))
            return false;
    return true;
}

/* A block prefetch for which no block is small enough changes no code. Left in, it would make the same kernel
 * look like a new candidate. */
static void drop_idle_prefetches(const LoopTree *tree, Schedule *schedule) {
    for (int n = 0; n < tree->nest_count; n++) {
        const Nest *nest = tree->nests[n];
        for (int p = 0; p < nest->stage->pack_count; p++)
            if (nest->buffers.packs[p].block_elements == 0)
                schedule->stages[nest->host]->packs[p].block_bytes = 0;
    }
}

LoopTree *space_complete(const Space *space, Arena *arena, Draft *draft) {
    Completion completion = {{choose_place, choose_loops, draft->parent}, space, draft};
    LoopTree *tree;
    Error err;
    if (loop_tree_choose(arena, draft->schedule, &completion.chooser, &tree, &err) != TN_OK ||
        !space_allows_memory(space, tree))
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
