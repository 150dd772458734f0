#include "codegen/kernel_trees.h"

#include "runtime/kernel.h"
#include "schedule/data/text.h"
#include "schedule/loops/packing.h"

#include <string.h>

#define MAX_SCRATCH_BYTES (INT64_C(1) << 48) /* more than any machine maps */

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

/* Makes `whole` right for a kernel that may run `part` instead. */
static void allow_for(KernelInfo *whole, const KernelInfo *part) {
    make_room(whole, part);
    for (int a = 0; a < TE_MAX_TENSORS; a++) {
        whole->uses_argument[a] |= part->uses_argument[a];
        if (whole->overwritten_by[a] != part->overwritten_by[a])
            whole->overwritten_by[a] = 0;
    }
}

static tn_status add_precondition(Arena *arena, const CompileRequest *request, const LoopTree *tree,
                                  const Precondition **precondition, KernelInfo *info, Error *err) {
    WinogradUse use;
    Precondition *test = ARENA_NEW(arena, Precondition, 1);
    TRY(winograd_find_use(arena, request->task, tree->program, &use, err));
    TRY(precondition_loop_tree(arena, request->task, &use, request->target, test, err));
    *precondition = test;
    make_room(info, &test->tree->info);
    for (int a = 0; a < test->source_count; a++)
        info->uses_argument[test->sources[a]] = true;
    return TN_OK;
}

/* Fills `info` for a schedule, and if it is guarded, for its test and the direct one too. Only a Winograd
 * schedule gets a `*precondition`. */
static tn_status add_guard(Arena *arena, const CompileRequest *request, LoopTree *tree,
                           const LoopTree *direct, const Precondition **precondition, KernelInfo *info,
                           Error *err) {
    Method method = method_of(request->task, tree->program);
    *info = tree->info;
    if (method == METHOD_DIRECT)
        return TN_OK;

    method_mark_transforms(request->task, tree);
    if (method == METHOD_WINOGRAD)
        TRY(add_precondition(arena, request, tree, precondition, info, err));
    if (direct)
        allow_for(info, &direct->info);

    /* Room for dispatch.c's verdicts. A balanced program fails late, and must leave its inputs as they were.
     */
    Size *verdicts = method == METHOD_WINOGRAD ? &info->shared_scratch_bytes : &info->thread_scratch_bytes;
    *verdicts = size_plus(*verdicts, TUNED_ALIGNMENT_BYTES);
    if (method == METHOD_BALANCED)
        memset(info->overwritten_by, 0, sizeof info->overwritten_by);
    return TN_OK;
}

/* A schedule for small sizes may have buffers that would be far too large at others. */
static Size only_where(Size slack, Size bytes) {
    Size applies = size_min(size_max(size_plus(slack, 1), size_of(0)), size_of(1));
    Size limited = size_min(bytes, size_times(applies, MAX_SCRATCH_BYTES));
    return size_is_fixed(bytes) || !size_is_valid(limited) ? bytes : limited;
}

static tn_status add_alternative(Arena *arena, const CompileRequest *request, int number, KernelTrees *trees,
                                 Error *err) {
    const ScheduleAlternative *wanted = &request->alternatives[number];
    AlternativeTree *own = &trees->alternatives[number];
    TRY(build(arena, request, wanted->schedule, &own->tree, err));
    const char *packing = loop_tree_packing(own->tree);
    own->reads_direct_memory = !g_str_equal(packing, loop_tree_packing(trees->tree));
    if (own->reads_direct_memory &&
        (!trees->direct || !g_str_equal(packing, loop_tree_packing(trees->direct))))
        return error_set(err, "an alternative packs the weights in another way");

    KernelInfo info;
    TRY(add_guard(arena, request, own->tree, trees->direct, &own->precondition, &info, err));
    info.shared_scratch_bytes = only_where(wanted->slack, info.shared_scratch_bytes);
    info.thread_scratch_bytes = only_where(wanted->slack, info.thread_scratch_bytes);
    allow_for(&trees->info, &info);
    return TN_OK;
}

tn_status kernel_trees_build(Arena *arena, const CompileRequest *request, KernelTrees *trees, Error *err) {
    *trees = (KernelTrees){.alternatives = ARENA_NEW(arena, AlternativeTree, request->alternative_count)};
    TRY(build(arena, request, request->schedule, &trees->tree, err));
    if (request->direct_schedule && method_is_guarded(request->task, trees->tree->program)) {
        TRY(build(arena, request, request->direct_schedule, &trees->direct, err));
        if (method_is_guarded(request->task, trees->direct->program))
            return error_set(err, "its direct schedule is guarded too");
    }

    TRY(add_guard(arena, request, trees->tree, trees->direct, &trees->precondition, &trees->info, err));
    for (int number = 0; number < request->alternative_count; number++)
        TRY(add_alternative(arena, request, number, trees, err));
    if (!size_is_valid(trees->info.shared_scratch_bytes) || !size_is_valid(trees->info.thread_scratch_bytes))
        return error_set(err, "the expression for the size of its buffers is too long");
    return TN_OK;
}
