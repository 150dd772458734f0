/* Merging a pair of axes in one stage merges the dimensions that they index, and so the axes of those
 * tensors' other readers and writers. The merge is made only if none of the axes and dimensions that it
 * reaches is used in any other way. */
#include "tuner/rewrites/rewrite.h"

#include <string.h>

typedef struct {
    Arena *arena;
    const TeProgram *program;
    int pairs[TE_MAX_TENSORS]; /* the first of a tensor's two axes or dimensions to merge, or -1 */
    bool changed;
    int stage; /* being rewritten */
} Merge;

static bool mark(Merge *merge, int tensor, int axis) {
    if (merge->pairs[tensor] >= 0)
        return merge->pairs[tensor] == axis;
    merge->pairs[tensor] = axis;
    merge->changed = true;
    const TeTensor *merged = &merge->program->tensors[tensor];
    bool crosses_gap = merged->pitch && axis + 2 == merged->shape.rank;
    return axis + 1 != merged->shape.rank && !crosses_gap;
}

/* The axis that indexes all of dimension `d` while the next axis indexes all of the next, or -1. */
static int pair_at(const Merge *merge, int stage, const TeExpr *load, int d) {
    const TeTensor *tensors = merge->program->tensors;
    for (int i = 0; i < 2; i++) {
        if (d + i >= load->count)
            return -1;
        const TeExpr *index = load->args[d + i];
        if (index->op != TE_AXIS || index->index != load->args[d]->index + i ||
            !size_equal(te_axis_size(&tensors[stage], index->index), tensors[load->index].shape.dims[d + i]))
            return -1;
    }
    return load->args[d]->index;
}

static bool spread(Merge *merge, int stage, const TeExpr *expr) {
    int own = merge->pairs[stage];
    if (expr->op == TE_AXIS)
        return own < 0 || (expr->index != own && expr->index != own + 1);
    for (int i = 0; i < expr->count; i++) {
        int axis = expr->op == TE_LOAD ? pair_at(merge, stage, expr, i) : -1;
        if ((expr->op == TE_LOAD && merge->pairs[expr->index] == i) || (axis >= 0 && axis == own)) {
            if (axis < 0 || !mark(merge, stage, axis) || !mark(merge, expr->index, i))
                return false;
            i++;
        } else if (!spread(merge, stage, expr->args[i])) {
            return false;
        }
    }
    return true;
}

static bool can_merge(Merge *merge, int stage, int axis) {
    memset(merge->pairs, -1, sizeof merge->pairs);
    if (!mark(merge, stage, axis))
        return false;
    while (merge->changed) {
        merge->changed = false;
        for (int t = 0; t < merge->program->count; t++)
            if (merge->program->tensors[t].kind == TE_STAGE &&
                !spread(merge, t, merge->program->tensors[t].body))
                return false;
    }
    return true;
}

static const TeExpr *merge_node(const TeExpr *node, void *context) {
    const Merge *merge = context;
    int own = merge->pairs[merge->stage];
    if (node->op == TE_AXIS && own >= 0 && node->index > own)
        return te_axis(merge->arena, node->index - 1);
    int pair = node->op == TE_LOAD ? merge->pairs[node->index] : -1;
    if (pair < 0 || pair >= node->count)
        return node;
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d + 1 < node->count; d++)
        indices[d] = node->args[d + (d > pair)];
    return te_load(merge->arena, node->index, node->type, node->count - 1, indices);
}

static void join_extents(Size extents[], int *count, int first) {
    extents[first] = size_mul(extents[first], extents[first + 1]);
    --*count;
    for (int i = first + 1; i < *count; i++)
        extents[i] = extents[i + 1];
}

static const TeProgram *apply_merge(Merge *merge) {
    TeProgram *result = te_program_new(merge->arena);
    for (merge->stage = 0; merge->stage < merge->program->count; merge->stage++) {
        TeTensor tensor = merge->program->tensors[merge->stage];
        int pair = merge->pairs[merge->stage];
        if (tensor.kind == TE_STAGE)
            tensor.body = te_rewrite(merge->arena, tensor.body, merge_node, merge);
        if (pair >= tensor.shape.rank)
            join_extents(tensor.reduce_extents, &tensor.reduce_count, pair - tensor.shape.rank);
        else if (pair >= 0)
            join_extents(tensor.shape.dims, &tensor.shape.rank, pair);
        memset(tensor.axis_names, 0, sizeof tensor.axis_names);
        te_program_add(result, &tensor);
    }
    return result;
}

const TeProgram *rewrite_merge_axes(Arena *arena, const TeProgram *program) {
    Merge merge = {.arena = arena, .program = program};
    for (int t = 0; t < program->count; t++) {
        for (int axis = 0;
             program->tensors[t].kind == TE_STAGE && axis + 1 < te_axis_count(&merge.program->tensors[t]);) {
            const TeTensor *stage = &merge.program->tensors[t];
            Size joined = size_mul(te_axis_size(stage, axis), te_axis_size(stage, axis + 1));
            bool is_bounded = size_is_valid(joined) && size_bounds(joined).low <= SHAPE_MAX_ELEMENTS;
            if (is_bounded && can_merge(&merge, t, axis))
                merge.program = apply_merge(&merge);
            else
                axis++;
        }
    }
    return merge.program == program ? NULL : merge.program;
}
