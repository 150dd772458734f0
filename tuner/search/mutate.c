/* The mutators. Each may edit a schedule freely, because space_complete then repairs it: the loops cover
 * their axes again, and places and packs that became illegal are replaced.
 *
 * To add one, write a function and give it a row in MUTATORS. tests/tuner/sketch_test.c tests every row. */
#include "tuner/search/mutate.h"

#include "base/integer.h"
#include "tuner/sketch/rules.h"

#include <math.h>

typedef struct {
    const Space *space;
    Arena *arena;
    const LoopTree *parent;
    const Schedule *mate;
    Draft draft;
    const Nest *nest;     /* of the parent: the one to change */
    StageSchedule *stage; /* its copy */
} Mutation;

/* A position in [first, end), or -1. */
static int pick_between(const Mutation *m, int first, int end) {
    return first < end ? first + space_pick(m->space, end - first) : -1;
}

static int first_vector(const Mutation *m) {
    return stage_first_loop(m->stage, LOOP_VECTOR);
}

/* Draws another extent for the loop, up to `most`, that suits the part of the axis that its inner loops
 * leave. */
static void resize(Mutation *m, int position, int64_t most) {
    Loop *loop = &m->stage->loops[position];
    int64_t left = ceil_div(m->nest->region.extents[loop->axis], m->nest->counters.strides[position]),
            old = loop->extent;
    for (int tries = 0; tries < 4 && loop->extent == old; tries++)
        loop->extent = space_pick_size(m->space, left, most);
}

static int max_accumulators(const Mutation *m) {
    return nest_uses_matrices(m->nest) ? MATRIX_REGISTERS : m->space->target.vector_registers;
}

static bool change_register_tile(Mutation *m) {
    if (nest_knows_coefficients(m->nest))
        return false;
    int rank = m->nest->tensor->shape.rank, changes = 1 + space_pick(m->space, 2), changed = 0;
    int64_t accumulators = m->nest->tile.accumulators, budget = max_accumulators(m) - 2;
    for (int tries = 0; tries < 6 && changed < changes; tries++) {
        int position = pick_between(m, m->nest->tile.first_unrolled, first_vector(m));
        if (position < 0 || m->stage->loops[position].axis >= rank)
            continue;
        const Loop *loop = &m->stage->loops[position];
        accumulators /= loop->extent;
        /* The first of two changes may go over the budget, and the second makes room for it. */
        resize(m, position, ++changed < changes ? 2 * loop->extent : budget / MAX(accumulators, 1));
        accumulators *= loop->extent;
    }
    return changed > 0;
}

static bool change_cache_tile(Mutation *m) {
    int position = pick_between(m, 0, m->nest->tile.first_unrolled);
    if (position < 0)
        return false;
    Loop loop = m->stage->loops[position];
    if (loop.extent * m->nest->counters.strides[position] < m->nest->region.extents[loop.axis]) {
        resize(m, position, 4 * loop.extent);
        return true;
    }
    /* It is the axis's outermost loop, so a part of it moves outward. */
    m->stage->loops[position].extent = space_pick_size(m->space, loop.extent, loop.extent - 1);
    int outer = space_pick(m->space, MIN(position, m->nest->tile.entry) + 1);
    loop.kind = m->stage->loops[outer].kind;
    loop.extent = ceil_div(loop.extent, m->stage->loops[position].extent);
    return schedule_insert_loop(m->draft.schedule, m->nest->host, outer, loop);
}

static bool change_order(Mutation *m) {
    int from = pick_between(m, 0, first_vector(m)), split = m->nest->tile.first_unrolled,
        entry = m->nest->tile.entry;
    if (from < 0)
        return false;
    int first = from >= split ? split : 0, end = from >= split ? first_vector(m) : split;
    if (from < split && space_chance(m->space, 0.85))
        *(from < entry ? &end : &first) = entry;
    int to = pick_between(m, first, end), step = to > from ? 1 : -1;
    for (int position = from; position != to; position += step) {
        Loop *a = &m->stage->loops[position], *b = a + step, old = *a;
        *a = (Loop){b->axis, a->kind, b->extent, b->is_open};
        *b = (Loop){old.axis, b->kind, old.extent, old.is_open};
    }
    return to != from;
}

/* A reduction's tail is a branch in the innermost loop, so a smaller size that leaves none is better. */
static int64_t without_tail(int64_t extent, int64_t size) {
    for (int64_t smaller = size; smaller > 1; smaller--)
        if (extent % smaller == 0)
            return smaller;
    return size;
}

static bool change_unrolling(Mutation *m) {
    int axis = pick_between(m, 0, te_axis_count(m->nest->tensor)), split = m->nest->tile.first_unrolled;
    if (axis < 0)
        return false;
    if (nest_knows_coefficients(m->nest) && (m->nest->indexing.coefficient->axes >> axis & 1))
        return false;
    bool is_reduction = axis >= m->nest->tensor->shape.rank;
    for (int position = split; position < first_vector(m); position++) {
        if (m->stage->loops[position].axis != axis)
            continue;
        if (space_chance(m->space, 0.6))
            m->stage->loops[position].extent = 1;
        else
            resize(m, position, 8);
        if (is_reduction)
            m->stage->loops[position].extent =
                without_tail(ceil_div(m->nest->region.extents[axis], stage_step(m->stage, axis)),
                             m->stage->loops[position].extent);
        return true;
    }
    int64_t left = ceil_div(m->nest->region.extents[axis], m->nest->tile.sizes[axis]);
    int64_t most = is_reduction ? 8 : MAX(max_accumulators(m) / m->nest->tile.accumulators, 2);
    int64_t extent =
        left <= most && space_chance(m->space, 0.7) ? left : space_pick_size(m->space, left, most);
    extent = is_reduction ? without_tail(left, extent) : extent;
    int position =
        is_reduction && space_chance(m->space, 0.8) ? split : pick_between(m, split, first_vector(m) + 1);
    return extent > 1 && schedule_insert_loop(m->draft.schedule, m->nest->host, position,
                                              (Loop){axis, LOOP_UNROLLED, extent, false});
}

static bool change_vector(Mutation *m) {
    if (m->nest->tile.vector_axis < 0)
        return false;
    if (nest_uses_matrices(m->nest)) {
        draw_matrix_shape(m->space, m->nest, &m->stage->dot);
        return true;
    }
    int lanes = m->space->target.vector_bytes / m->nest->body.lane_bytes;
    int choices = m->nest->tile.vector_axis >= m->nest->tensor->shape.rank ? 4 : 2;
    m->stage->loops[first_vector(m)].extent = MAX(lanes / 2, 2) << space_pick(m->space, choices);
    return true;
}

static bool change_parallel(Mutation *m) {
    if (m->space->threads == 1 || m->nest->region.parent)
        return false;
    int wanted = space_pick(m->space, m->nest->tile.entry + 1);
    for (int position = 0; position < m->nest->tile.entry; position++)
        m->stage->loops[position].kind = position < wanted ? LOOP_PARALLEL : LOOP_SERIAL;
    return true;
}

static bool change_location(Mutation *m) {
    if (m->parent->nest_count < 2)
        return false;
    const Nest *nest = m->parent->nests[space_pick(m->space, m->parent->nest_count - 1)];
    if (nest->region.in_prepare)
        return false;
    int host = nest->host;
    m->draft.needs_place[host] = true;
    m->draft.needs_loops[host] = space_chance(m->space, 0.4);
    return true;
}

static bool change_blocking(Mutation *m) {
    return draw_running_softmax(m->space, m->parent, m->nest, &m->draft) ||
           draw_blocks(m->space, m->parent, m->nest, &m->draft);
}

static bool change_fusion(Mutation *m) {
    int t = space_pick(m->space, m->parent->program->count);
    const StageSchedule *stage = m->draft.schedule->stages[t];
    if (!stage || m->parent->program->tensors[t].reduce_count > 0 ||
        (stage->place == PLACE_EPILOGUE && space_chance(m->space, 0.95)))
        return false;
    rule_fusion(m->space, m->arena, &m->draft, t);
    return true;
}

static bool change_packing(Mutation *m) {
    int a = pick_between(m, 0, m->nest->body.access_count);
    if (a < 0 || !nest_can_pack(m->nest, &m->nest->body.accesses[a]))
        return false;
    draw_pack(m->space, m->parent, m->nest, &m->nest->body.accesses[a], m->stage);
    return true;
}

static bool change_prefetch(Mutation *m) {
    int p = pick_between(m, 0, m->stage->pack_count);
    if (p < 0 || m->stage->packs[p].level != PACK_IN_PREPARE)
        return false;
    draw_prefetch(m->space, &m->stage->packs[p]);
    return true;
}

static bool redraw_loops(Mutation *m) {
    m->draft.needs_loops[m->nest->host] = true;
    return true;
}

/* Takes whole stages from the mate. With one stage to take, it takes the register tile alone. */
static bool cross_over(Mutation *m) {
    if (m->mate->program != m->parent->program)
        return false;
    const StageSchedule *other = m->mate->stages[m->nest->host];
    if (m->parent->nest_count > 1 && space_chance(m->space, 0.6)) {
        for (int n = 0; n < m->parent->nest_count; n++) {
            int t = m->parent->nests[n]->host;
            if (stage_has_loops(m->mate->stages[t]) && space_chance(m->space, 0.5))
                *m->draft.schedule->stages[t] = *m->mate->stages[t];
        }
        return true;
    }
    if (!stage_has_loops(other))
        return false;
    m->stage->loop_count = m->nest->tile.entry;
    m->stage->dot = other->dot;
    for (int position = stage_tile_entry(other, m->nest->tensor->shape.rank); position < other->loop_count;
         position++)
        if (m->stage->loop_count < SCHEDULE_MAX_LOOPS)
            m->stage->loops[m->stage->loop_count++] = other->loops[position];
    return true;
}

static const struct {
    const char *name;          /* stored as the `origin` of the records that it makes */
    double weight;             /* its share of the draws */
    bool (*apply)(Mutation *); /* false, with nothing changed, where it does not apply */
} MUTATORS[] = {
    {"register_tile", 5, change_register_tile},
    {"cache_tile", 4, change_cache_tile},
    {"order", 4, change_order},
    {"unroll", 3, change_unrolling},
    {"vector", 0.5, change_vector},
    {"parallel", 1, change_parallel},
    {"location", 2.5, change_location},
    {"blocking", 1.5, change_blocking},
    {"fusion", 3, change_fusion},
    {"pack", 1, change_packing},
    {"prefetch", 1.5, change_prefetch},
    {"retile", 1, redraw_loops},
    {"crossover", 2, cross_over},
};

int mutator_count(void) {
    return G_N_ELEMENTS(MUTATORS);
}

const char *mutator_name(int number) {
    return MUTATORS[number].name;
}

/* Heavy nests get most of the changes, and light ones still get some. */
static const Nest *pick_nest(const Space *space, const LoopTree *tree) {
    double weights[TE_MAX_TENSORS];
    for (int n = 0; n < tree->nest_count; n++)
        weights[n] =
            tree->nests[n]->region.in_prepare ? 0 : pow(te_stage_points(tree->nests[n]->tensor), 0.25);
    return tree->nests[space_pick_weighted(space, weights, tree->nest_count)];
}

LoopTree *mutate(const Space *space, Arena *arena, const LoopTree *parent, const Schedule *mate,
                 const char **origin) {
    Mutation m = {.space = space, .arena = arena, .parent = parent, .mate = mate};
    m.draft.schedule = schedule_copy(arena, parent->schedule);
    m.draft.parent = parent;
    m.nest = pick_nest(space, parent);
    m.stage = m.draft.schedule->stages[m.nest->host];

    double weights[G_N_ELEMENTS(MUTATORS)];
    for (size_t i = 0; i < G_N_ELEMENTS(MUTATORS); i++)
        weights[i] = MUTATORS[i].weight;
    int pick;
    do
        pick = space_pick_weighted(space, weights, G_N_ELEMENTS(MUTATORS));
    while (!MUTATORS[pick].apply(&m));

    *origin = MUTATORS[pick].name;
    return space_complete(space, arena, &m.draft);
}
