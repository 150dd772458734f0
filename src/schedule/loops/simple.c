#include "schedule/loops/simple.h"

#include "base/integer.h"

enum {
    SCATTERED_COST = 8,           /* in loads: of a vector whose lanes lie apart, or of folding its lanes */
    TILE_SIDE = 3,                /* of a sum's register tile, along the vector and one other dimension */
    MAX_TILED_SIZE = 64,          /* of an expression that is worth a tile */
    MIN_TILED_TERMS = 16,         /* likewise */
    MIN_PARALLEL_POINTS = 1 << 17 /* fewer take no longer than a barrier and the trip between cores */
};

typedef struct {
    LoopChooser chooser; /* first */
    Schedule *schedule;
    int lanes;
} Chooser;

static double load_cost(const TeExpr *load, int axis) {
    for (int d = 0; d + 1 < load->count; d++)
        if (load->args[d]->axes >> axis & 1)
            return SCATTERED_COST;
    return 1;
}

/* For each point of the stage. */
static double vector_cost(const Nest *nest, int axis, int lanes) {
    int rank = nest->tensor->shape.rank;
    double vectors = (double)ceil_div(nest->region.extents[axis], lanes), cost = 1;
    for (int a = 0; a < nest->body.access_count; a++)
        cost += load_cost(nest->body.accesses[a].load, axis);
    double steps = te_reduction_length(nest->tensor);
    if (axis >= rank)
        steps *= vectors / (double)nest->region.extents[axis];
    cost += axis == rank - 1 ? 0 : SCATTERED_COST / steps;
    return cost * vectors / (double)nest->region.extents[axis];
}

static void add_loop(StageSchedule *stage, int axis, LoopKind kind, int64_t extent, bool is_open) {
    if (extent > 1 || is_open)
        stage->loops[stage->loop_count++] = (Loop){axis, kind, extent, is_open};
}

static bool choose_loops(LoopChooser *base, LoopTree *tree, const Nest *nest) {
    const Chooser *chooser = (Chooser *)base;
    const TeTensor *tensor = nest->tensor;
    int rank = tensor->shape.rank, axes = te_axis_count(tensor), vector = 0;
    for (int axis = 1; axis < axes; axis++)
        if (vector_cost(nest, axis, chooser->lanes) <= vector_cost(nest, vector, chooser->lanes))
            vector = axis;

    int64_t lanes = axes ? MIN(chooser->lanes, nest->region.extents[vector]) : 1, left[TE_MAX_AXES],
            tile[TE_MAX_AXES];
    bool is_tiled = tensor->reducer == TE_ADD && te_reduction_length(tensor) >= MIN_TILED_TERMS &&
                    tree->tensors[nest->host].body->size <= MAX_TILED_SIZE;
    for (int axis = 0; axis < axes; axis++) {
        left[axis] = ceil_div(nest->region.extents[axis], axis == vector ? lanes : 1);
        tile[axis] = is_tiled && axis < rank && axis >= rank - 2 ? MIN(TILE_SIDE, left[axis]) : 1;
    }

    StageSchedule *stage = chooser->schedule->stages[nest->host];
    bool is_parallel = te_stage_points(tensor) >= MIN_PARALLEL_POINTS && !nest->region.in_prepare;
    for (int axis = 0; axis < axes; axis++)
        add_loop(stage, axis, is_parallel && axis < rank ? LOOP_PARALLEL : LOOP_SERIAL,
                 ceil_div(left[axis], tile[axis]), nest->region.open_axes >> axis & 1);
    for (int axis = 0; axis < axes; axis++)
        add_loop(stage, axis, LOOP_UNROLLED, tile[axis], false);
    add_loop(stage, vector, LOOP_VECTOR, lanes, false);
    return true;
}

static void keep_place(LoopChooser *chooser, LoopTree *tree, const Nest *nest) {
    (void)chooser;
    (void)tree;
    (void)nest;
}

tn_status simple_loop_tree(Arena *arena, const TeProgram *program, const Target *target,
                           int64_t inlined_elements, LoopTree **tree, Error *err) {
    Chooser chooser = {{keep_place, choose_loops, NULL},
                       schedule_new(arena, program, false),
                       target->vector_bytes / (int)sizeof(float)};
    for (int t = 0; t < program->count; t++) {
        const TeTensor *tensor = &program->tensors[t];
        if (tensor->kind == TE_STAGE && tensor->reduce_count == 0 && !tensor->is_output &&
            sym_shape_typical_elements(&tensor->shape) >= (double)inlined_elements)
            chooser.schedule->stages[t]->place = PLACE_INLINE;
    }
    return loop_tree_choose(arena, chooser.schedule, &chooser.chooser, tree, err);
}
