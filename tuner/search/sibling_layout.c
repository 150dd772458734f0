/* An axis is known by where it first appears in the load of the weights. */
#include "tuner/search/sibling_layout.h"

#include <inttypes.h>

enum { MIN_WEIGHT_BYTES = 4096 /* a smaller constant is a bias or a scale */ };

typedef struct {
    int count;
    int items[TE_MAX_AXES];
} AxisList;

/* -1 if it is not there. */
static int position_in(const AxisList *axes, int axis) {
    for (int a = 0; a < axes->count; a++)
        if (axes->items[a] == axis)
            return a;
    return -1;
}

static void append_axes(const TeExpr *expr, AxisList *axes) {
    if (expr->op == TE_AXIS && position_in(axes, expr->index) < 0)
        axes->items[axes->count++] = expr->index;
    for (int i = 0; i < expr->count; i++)
        append_axes(expr->args[i], axes);
}

/* Neighbouring loops over one axis lay out the same bytes however they are split. */
static void describe_pack(GString *text, const Nest *nest, const PackLayout *layout) {
    AxisList axes = {0};
    append_axes(nest_access_to(nest, layout->pack->tensor)->load, &axes);
    g_string_append_printf(text, " by %d, %d:", layout->terms, layout->depth);
    for (int l = 0; l < layout->loop_count; l++) {
        const struct PackLoop *loop = &layout->loops[l];
        if (l == 0 || loop->loop->axis != loop[-1].loop->axis)
            g_string_append_printf(text, " %d:%" PRId64, position_in(&axes, loop->loop->axis),
                                   loop->stride * loop->loop->extent);
    }
}

const char *sibling_layout_text(const LoopTree *tree) {
    g_autoptr(GString) text = g_string_new("in place:");
    for (int t = 0; t < tree->program->count; t++) {
        const TeTensor *tensor = &tree->program->tensors[t];
        int storage = tree->tensors[t].storage;
        if (tensor->kind == TE_CONST && te_fixed_bytes(tensor) >= MIN_WEIGHT_BYTES &&
            tensor->shape.rank > 1 && storage >= 0 &&
            tree->info.uses_argument[tree->storages[storage].argument.position])
            g_string_append_printf(text, " %zu", te_fixed_bytes(tensor));
    }

    for (int n = 0; n < tree->nest_count; n++) {
        const Nest *nest = tree->nests[n];
        for (const PackLayout *layout = nest->buffers.packs;
             layout < nest->buffers.packs + nest->stage->pack_count; layout++)
            if (layout->pack->level == PACK_IN_PREPARE)
                describe_pack(text, nest, layout);
    }
    return arena_printf(tree->arena, "%s in %zu", text->str, tree->info.prepared_bytes);
}

/* The load of the largest constant that a reduction reads at run time; null if none is large enough. */
static const TeExpr *weights_of(const LoopTree *tree, const Nest *nest) {
    const TeExpr *largest = NULL;
    size_t most = MIN_WEIGHT_BYTES - 1;
    for (const NestAccess *access = nest->body.accesses;
         access < nest->body.accesses + nest->body.access_count; access++) {
        int tensor = access->load->index;
        if (access->in_host && !access->is_indirect && tree->tensors[tensor].is_constant &&
            te_fixed_bytes(&tree->program->tensors[tensor]) > most) {
            most = te_fixed_bytes(&tree->program->tensors[tensor]);
            largest = access->load;
        }
    }
    return nest->tensor->reduce_count > 0 && !nest->region.in_prepare ? largest : NULL;
}

/* A reduction over weights, and its counterpart. */
typedef struct {
    const Nest *own, *foreign;
    const TeExpr *own_load, *foreign_load;
    int to_own[TE_MAX_AXES]; /* by foreign axis; -1 if it has no counterpart */
} NestPair;

/* The first nest from `n` on that has weights; the number of nests if none has. */
static int next_with_weights(const LoopTree *tree, int n) {
    while (n < tree->nest_count && !weights_of(tree, tree->nests[n]))
        n++;
    return n;
}

/* The dimensions that the weights lack are paired from the last. False if the weights' own axes differ. */
static bool pair_axes(NestPair *pair) {
    const Nest *own = pair->own, *foreign = pair->foreign;
    int *to_own = pair->to_own;
    AxisList ours = {0}, theirs = {0};
    append_axes(pair->own_load, &ours);
    append_axes(pair->foreign_load, &theirs);
    for (int axis = 0; axis < TE_MAX_AXES; axis++)
        to_own[axis] = -1;
    for (int a = 0; a < MAX(ours.count, theirs.count); a++) {
        if (ours.count != theirs.count || !size_equal(te_axis_size(own->tensor, ours.items[a]),
                                                      te_axis_size(foreign->tensor, theirs.items[a])))
            return false;
        to_own[theirs.items[a]] = ours.items[a];
    }

    int axis = own->tensor->shape.rank - 1;
    for (int other = foreign->tensor->shape.rank - 1; other >= 0; other--) {
        while (axis >= 0 && position_in(&ours, axis) >= 0)
            axis--;
        if (to_own[other] < 0 && axis >= 0)
            to_own[other] = axis--;
    }
    return true;
}

/* In their order. Returns how many there are, or -1 if they do not correspond. */
static int pair_nests(Arena *arena, const LoopTree *own, const LoopTree *foreign, NestPair **pairs) {
    *pairs = ARENA_NEW(arena, NestPair, own->nest_count);
    int count = 0, n = next_with_weights(own, 0), f = next_with_weights(foreign, 0);
    for (; n < own->nest_count && f < foreign->nest_count;
         n = next_with_weights(own, n + 1), f = next_with_weights(foreign, f + 1)) {
        NestPair *pair = &(*pairs)[count++];
        *pair = (NestPair){own->nests[n], foreign->nests[f], weights_of(own, own->nests[n]),
                           .foreign_load = weights_of(foreign, foreign->nests[f])};
        if (!pair_axes(pair))
            return -1;
    }
    return n == own->nest_count && f == foreign->nest_count ? count : -1;
}

/* What ran among the old loops moves to the root, and only the weights are packed. */
static void adopt_loops(Schedule *schedule, const NestPair *pair) {
    const StageSchedule *theirs = pair->foreign->stage;
    const int host = pair->own->host, *to_own = pair->to_own;
    for (int t = 0; t < schedule->program->count; t++)
        if (schedule->stages[t] && schedule->stages[t]->place == PLACE_INSIDE &&
            schedule->stages[t]->host == host)
            schedule->stages[t]->place = PLACE_ROOT;

    StageSchedule *stage = schedule->stages[host];
    *stage = (StageSchedule){.place = PLACE_ROOT, .dot = theirs->dot};
    if (stage->dot.size > 0)
        stage->dot.axis = MAX(to_own[theirs->dot.axis], 0);
    if (stage->dot.rows > 0)
        stage->dot.row_axis = MAX(to_own[theirs->dot.row_axis], 0);
    for (const Loop *loop = theirs->loops; loop < theirs->loops + theirs->loop_count; loop++)
        if (to_own[loop->axis] >= 0)
            stage->loops[stage->loop_count++] = (Loop){to_own[loop->axis], loop->kind, loop->extent, false};
    for (const Pack *pack = theirs->packs; pack < theirs->packs + theirs->pack_count; pack++)
        if (pack->tensor == pair->foreign_load->index && pack->level == PACK_IN_PREPARE)
            stage->packs[stage->pack_count++] =
                (Pack){pair->own_load->index, PACK_IN_PREPARE, pack->prefetch_bytes, pack->block_bytes};
}

LoopTree *sibling_layout_adopt(const Space *space, Arena *arena, const LoopTree *own,
                               const LoopTree *foreign) {
    NestPair *pairs;
    int count = pair_nests(arena, own, foreign, &pairs);
    Draft draft = {.schedule = schedule_copy(arena, own->schedule)};
    for (int p = 0; p < count; p++)
        adopt_loops(draft.schedule, &pairs[p]);
    LoopTree *tree = count < 0 ? NULL : space_complete(space, arena, &draft);
    return tree ? sibling_layout_pad(arena, tree, foreign) : NULL;
}

static int64_t steps_along(const StageSchedule *stage, int axis) {
    int64_t steps = 1;
    for (int l = 0; l < stage->loop_count; l++)
        steps *= stage->loops[l].axis == axis ? stage->loops[l].extent : 1;
    return steps;
}

/* Returns whether the axis's outermost loop was lengthened. */
static bool lengthen_axis(StageSchedule *stage, int axis, int64_t steps) {
    Loop *loop = stage->loops, *end = loop + stage->loop_count;
    while (loop < end && loop->axis != axis)
        loop++;
    if (loop == end || loop->kind > LOOP_SERIAL)
        return false;

    int64_t inner = steps_along(stage, axis) / loop->extent;
    if (steps % inner != 0 || steps / inner <= loop->extent)
        return false;
    loop->extent = steps / inner;
    return true;
}

LoopTree *sibling_layout_pad(Arena *arena, LoopTree *own, const LoopTree *foreign) {
    NestPair *pairs;
    Schedule *schedule = schedule_copy(arena, own->schedule);
    bool has_changed = false;
    for (int p = 0, count = pair_nests(arena, own, foreign, &pairs); p < count; p++)
        for (int axis = 0; axis < TE_MAX_AXES; axis++)
            if (pairs[p].foreign_load->axes >> axis & 1)
                has_changed |= lengthen_axis(schedule->stages[pairs[p].own->host], pairs[p].to_own[axis],
                                             steps_along(pairs[p].foreign->stage, axis));

    LoopTree *padded;
    return has_changed && loop_tree_build(arena, schedule, &padded, &(Error){0}) == TN_OK ? padded : own;
}
