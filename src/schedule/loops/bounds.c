/* Bounds inference: the region that a nest computes each time it runs inside another's loops.
 *
 * A region is a box of fixed size with a moving origin. It covers what its readers load while the inner loops
 * run. At the tensor's edge it shifts inward and does not shrink, so the nest's code has one form. Along an
 * open size it shrinks instead, since the whole tensor may be smaller than the box. */
#include "schedule/loops/steps.h"

/* The index of each axis in terms of the loops' symbols. */
static void nest_coordinates(Symbols *symbols, const Nest *nest, Affine coordinates[TE_MAX_AXES]) {
    for (int axis = 0; axis < te_axis_count(nest->tensor); axis++)
        coordinates[axis] = nest->region.origin[axis];
    for (int position = 0; position < nest->stage->loop_count; position++) {
        Affine *coordinate = &coordinates[nest->stage->loops[position].axis];
        *coordinate =
            affine_add(symbols, *coordinate, affine_symbol(symbols, nest->counters.symbols[position]),
                       nest->counters.strides[position]);
    }
    Dot dot = nest->stage->dot;
    if (nest->counters.term)
        coordinates[dot.axis] =
            affine_add(symbols, coordinates[dot.axis], affine_symbol(symbols, nest->counters.term), 1);
    if (nest->counters.row)
        coordinates[dot.row_axis] =
            affine_add(symbols, coordinates[dot.row_axis], affine_symbol(symbols, nest->counters.row), 1);
}

/* What the loads so far need of one dimension. */
typedef struct {
    enum { NEED_NOTHING, NEED_WINDOW, NEED_ALL } extent;
    Affine low;
    int64_t span;
} NeededRange;

static void widen(NeededRange *need, Affine low, int64_t span) {
    if (need->extent == NEED_NOTHING) {
        *need = (NeededRange){NEED_WINDOW, low, span};
    } else if (need->extent == NEED_WINDOW && affine_same_terms(need->low, low)) {
        int64_t high = MAX(need->low.constant + need->span, low.constant + span);
        need->low.constant = MIN(need->low.constant, low.constant);
        need->span = high - need->low.constant;
    } else {
        need->extent = NEED_ALL;
    }
}

int nest_level_in(const Nest *nest, const Nest *host) {
    for (; nest->region.parent; nest = nest->region.parent)
        if (nest->region.parent == host)
            return nest->stage->level;
    return -1;
}

static tn_status add_needs(LoopTree *tree, const Nest *nest, const Nest *reader, NeededRange needs[],
                           Error *err) {
    if (reader != nest->region.parent && nest_level_in(reader, nest->region.parent) < nest->stage->level)
        return error_set(err, "%s reads it from outside those loops", reader->tensor->name);
    Affine coordinates[TE_MAX_AXES];
    nest_coordinates(&tree->symbols, reader, coordinates);
    for (const NestAccess *access = reader->body.accesses;
         access < reader->body.accesses + reader->body.access_count; access++) {
        if (tree->tensors[access->load->index].nest != nest)
            continue;
        if (reader == nest->region.parent && access->in_epilogue && nest->stage->level > reader->tile.entry)
            return error_set(err, "an epilogue reads it after the reduction loop that it is computed in");
        for (int d = 0; d < access->load->count; d++) {
            Affine index, low;
            if (!affine_from_expr(&tree->symbols, access->load->args[d], coordinates, &index) ||
                affine_is_open(index, nest->region.depth)) {
                needs[d].extent = NEED_ALL;
                continue;
            }
            int64_t span = affine_relax(&tree->symbols, index, nest->region.depth, &low);
            widen(&needs[d], low, span);
        }
    }
    return TN_OK;
}

static tn_status find_parent(const LoopTree *tree, Nest *nest, int order, Error *err) {
    for (int n = order + 1; n < tree->nest_count; n++)
        if (tree->nests[n]->host == nest->stage->host)
            nest->region.parent = tree->nests[n];
    if (!nest->region.parent)
        return error_set(err, "its host must be a stage with loops of its own that runs later");
    if (nest->stage->level > nest->region.parent->tile.first_unrolled)
        return error_set(err, "level %d is inside an unrolled or vector loop", nest->stage->level);
    for (int m = 0; m < nest->body.member_count; m++)
        if (tree->program->tensors[nest->body.members[m]].is_output)
            return error_set(err, "an output must be computed at the root");
    /* A constant host may have lost its last load of the nest when an inlined select was folded. */
    if (nest->region.parent->region.in_prepare && !tree->tensors[nest->host].is_constant)
        return error_set(err, "it needs an input, and its host runs at compile time");
    nest->region.depth = nest->region.parent->region.depth + nest->stage->level;
    nest->region.in_prepare = nest->region.parent->region.in_prepare;
    return TN_OK;
}

static tn_status infer_inner_region(LoopTree *tree, Nest *nest, Error *err) {
    int order = 0;
    while (tree->nests[order] != nest)
        order++;
    TRY(find_parent(tree, nest, order, err));
    NeededRange needs[SHAPE_MAX_RANK] = {0};
    for (int n = order + 1; n < tree->nest_count; n++)
        if (nest_reads(tree, tree->nests[n], nest))
            TRY(add_needs(tree, nest, tree->nests[n], needs, err));
    for (int d = 0; d < nest->tensor->shape.rank; d++) {
        int64_t whole = nest->region.extents[d], length = needs[d].span + 1;
        bool is_variable = nest->region.variable_axes >> d & 1;
        if (needs[d].extent != NEED_WINDOW || (!is_variable && length >= whole))
            continue;
        nest->region.open_axes &= ~(1U << d);
        nest->region.extents[d] = length;
        nest->region.typical[d] = MIN(length, whole);
        nest->region.origin[d] = affine_clamp(&tree->symbols, needs[d].low,
                                              (AffineRange){0, is_variable ? INT64_MAX : whole - length});
    }
    return TN_OK;
}

tn_status loop_tree_infer_region(LoopTree *tree, Nest *nest, Error *err) {
    for (int axis = 0; axis < te_axis_count(nest->tensor); axis++)
        nest->region.extents[axis] = nest->region.typical[axis] = te_typical_extent(nest->tensor, axis);
    nest->region.variable_axes = nest->region.open_axes = te_open_axes(nest->tensor);
    if (nest->stage->place == PLACE_INSIDE)
        return infer_inner_region(tree, nest, err);
    nest->region.in_prepare = tree->tensors[nest->host].is_constant;
    return TN_OK;
}
