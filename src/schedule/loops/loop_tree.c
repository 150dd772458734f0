#include "schedule/loops/steps.h"

static tn_status build_nest(LoopTree *tree, Nest *nest, LoopChooser *chooser, Error *err) {
    if (chooser)
        chooser->place(chooser, tree, nest);
    TRY(loop_tree_infer_region(tree, nest, err));
    TRY(loop_tree_cut_to_chunk(tree, nest, err));
    loop_tree_find_guards(tree, nest);
    loop_tree_find_periods(tree, nest);

    if (chooser && !chooser->tile(chooser, tree, nest))
        return error_set(err, "no loops were found for it");
    TRY(loop_tree_check_loops(tree, nest, err));
    TRY(nest->body.softmax.total ? loop_tree_check_running(nest, err) : loop_tree_find_blocks(nest, err));
    return loop_tree_classify_tiles(tree, nest, err);
}

tn_status loop_tree_choose(Arena *arena, const Schedule *schedule, LoopChooser *chooser, LoopTree **result,
                           Error *err) {
    LoopTree *tree = *result = ARENA_NEW(arena, LoopTree, 1);
    tree->arena = tree->symbols.arena = arena;
    tree->schedule = schedule;
    tree->program = schedule->program;
    const LoopTree *parent = chooser ? chooser->parent : NULL;
    TRY(loop_tree_form_nests(tree, parent, err));
    /* An index can use a size once it is known to be an extent, and so within bounds. */
    for (const TeTensor *tensor = tree->program->tensors;
         tensor < tree->program->tensors + tree->program->count; tensor++)
        for (int d = 0; d < tensor->shape.rank; d++)
            affine_extent(&tree->symbols, tensor->shape.dims[d]);

    /* A region follows from the loops of its readers, so these come first. */
    for (int n = tree->nest_count - 1; n >= 0; n--)
        if (build_nest(tree, tree->nests[n], chooser, err) != TN_OK)
            return error_context(err, "stage %s", tree->nests[n]->tensor->name);

    TRY(loop_tree_assign_storage(tree, parent, err));
    for (int n = 0; n < tree->nest_count; n++)
        if (nest_uses_matrices(tree->nests[n]) &&
            loop_tree_check_matrices(tree, tree->nests[n], err) != TN_OK)
            return error_context(err, "stage %s", tree->nests[n]->tensor->name);
    loop_tree_find_overwrites(tree);
    return TN_OK;
}

tn_status loop_tree_build(Arena *arena, const Schedule *schedule, LoopTree **tree, Error *err) {
    return loop_tree_choose(arena, schedule, NULL, tree, err);
}
