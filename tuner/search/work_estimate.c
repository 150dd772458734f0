/* What a task is likely to take, from its programs alone and before any search. */
#include "tuner/rewrites/rewrite.h"
#include "tuner/search/search.h"

static WorkEstimate work_of(const TeProgram *program) {
    bool constants[TE_MAX_TENSORS];
    te_find_constants(program, constants);
    WorkEstimate work = {0};
    for (int t = 0; t < program->count; t++) {
        const TeTensor *tensor = &program->tensors[t];
        if (tensor->kind == TE_STAGE && constants[t])
            work.derived_bytes =
                MAX(work.derived_bytes, (size_t)size_typical(sym_shape_bytes(&tensor->shape, tensor->type)));
        else if (tensor->kind == TE_STAGE)
            work.flops += te_stage_flops(tensor);
    }
    return work;
}

/* A task at the peak of multiply-adds is not finished if a fast product applies. */
static double share_left_by_fast_products(Arena *arena, const TeProgram *task, const Target *target) {
    static const double LEFT_BY_PAIRS = 0.75, LEFT_BY_STRASSEN = 0.875;
    const TeProgram *merged = rewrite_merge_axes(arena, task), *program = merged ? merged : task;
    int lanes = target->vector_bytes / (int)sizeof(float);
    return (rewrite_fast_products(arena, program, (FastProduct){.has_pairs = true}, lanes) ? LEFT_BY_PAIRS
                                                                                           : 1) *
           (rewrite_fast_products(arena, program, (FastProduct){.has_strassen = true}, lanes)
                ? LEFT_BY_STRASSEN
                : 1);
}

WorkEstimate search_estimate_work(const TeProgram *task, const Target *target) {
    g_autoptr(Arena) arena = arena_new();
    WinogradVariant variants[MAX_WINOGRAD_VARIANTS] = {0};
    winograd_choose_variants(arena, task, target->vector_bytes / (int)sizeof(float), variants);
    const TeProgram *fast = rewrite_winograd_variant(arena, task, variants[0]);
    WorkEstimate work = work_of(fast ? fast : task);
    if (!fast)
        work.flops *= share_left_by_fast_products(arena, task, target);
    return work;
}
