#include "codegen/kernel_trees.h"

#include "runtime/kernel.h"
#include "schedule/data/text.h"

/* Whether `factor` is a line of weights that a rewrite has lengthened by a zero, as 0.1.0 did to fill a word
 * of bf16. That zero meets data from outside the window, which may be infinite. */
static bool ends_in_spare_zero(const TeProgram *task, const TeProgram *program, const TeExpr *factor) {
    const TeExpr *load = factor->op == TE_CAST ? factor->args[0] : factor;
    const TeTensor *line = load->op == TE_LOAD ? &program->tensors[load->index] : NULL;
    if (!line || line->kind != TE_STAGE || line->type != DTYPE_BF16 ||
        te_program_find(task, line->name) >= 0 || line->body->op != TE_SELECT ||
        line->body->args[0]->op != TE_LT || line->body->args[1]->op != TE_LOAD ||
        program->tensors[line->body->args[1]->index].kind != TE_CONST)
        return false;

    const TeExpr *tap = line->body->args[0]->args[0], *taps = line->body->args[0]->args[1];
    int64_t channels = tap->op == TE_DIV ? tap->args[1]->value.integer : 1;
    return (tap->op == TE_DIV || tap->op == TE_AXIS) &&
           taps->value.integer * channels < size_typical(te_row_length(&line->shape));
}

static tn_status check_padding(const TeProgram *task, const TeProgram *program, Error *err) {
    for (const TeTensor *stage = program->tensors; stage < program->tensors + program->count; stage++)
        for (int side = 0; side < 2 && stage->reduce_count > 0 && stage->body->op == TE_MUL; side++)
            if (ends_in_spare_zero(task, program, stage->body->args[side]))
                return error_set(err,
                                 "its program multiplies data from outside the window by a weight of zero");
    return TN_OK;
}

static tn_status build(Arena *arena, const CompileRequest *request, const char *text, LoopTree **tree,
                       Error *err) {
    Schedule *schedule;
    TRY(schedule_parse(arena, request->task, text, &schedule, err));
    TRY(check_padding(request->task, schedule->program, err));
    TRY(loop_tree_build(arena, schedule, tree, err));
    if (request->has_nonfinite_constants)
        loop_tree_keep_padding_products(*tree);
    return TN_OK;
}

/* The parts run one after another, and so share their scratch memory. */
static void make_room(KernelInfo *whole, const KernelInfo *part) {
    whole->shared_scratch_bytes = size_max(whole->shared_scratch_bytes, part->shared_scratch_bytes);
    whole->thread_scratch_bytes = size_max(whole->thread_scratch_bytes, part->thread_scratch_bytes);
}

static tn_status add_direct(Arena *arena, const CompileRequest *request, KernelTrees *trees, Error *err) {
    TRY(build(arena, request, request->direct_schedule, &trees->direct, err));
    if (winograd_is_used(request->task, trees->direct->program))
        return error_set(err, "its direct schedule uses Winograd's method too");
    const KernelInfo *direct = &trees->direct->info;
    make_room(&trees->info, direct);
    for (int a = 0; a < TE_MAX_TENSORS; a++) {
        trees->info.uses_argument[a] |= direct->uses_argument[a];
        if (trees->info.overwritten_by[a] != direct->overwritten_by[a])
            trees->info.overwritten_by[a] = 0;
    }
    return TN_OK;
}

tn_status kernel_trees_build(Arena *arena, const CompileRequest *request, KernelTrees *trees, Error *err) {
    *trees = (KernelTrees){0};
    TRY(build(arena, request, request->schedule, &trees->tree, err));
    trees->info = trees->tree->info;
    if (!winograd_is_used(request->task, trees->tree->program))
        return TN_OK;

    WinogradUse use;
    Precondition *precondition = ARENA_NEW(arena, Precondition, 1);
    TRY(winograd_find_use(arena, request->task, trees->tree->program, &use, err));
    TRY(precondition_loop_tree(arena, request->task, &use, request->target, precondition, err));
    winograd_mark_transforms(request->task, trees->tree);
    trees->precondition = precondition;
    make_room(&trees->info, &precondition->tree->info);
    for (int a = 0; a < precondition->source_count; a++)
        trees->info.uses_argument[precondition->sources[a]] = true;

    if (request->direct_schedule)
        TRY(add_direct(arena, request, trees, err));
    /* The result of the data's test comes first. */
    trees->info.shared_scratch_bytes = size_plus(trees->info.shared_scratch_bytes, TUNED_ALIGNMENT_BYTES);
    if (!size_is_valid(trees->info.shared_scratch_bytes) || !size_is_valid(trees->info.thread_scratch_bytes))
        return error_set(err, "the expression for the size of its buffers is too long");
    return TN_OK;
}
