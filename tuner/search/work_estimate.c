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

WorkEstimate search_estimate_work(const TeProgram *task, const Target *target) {
    g_autoptr(Arena) arena = arena_new();
    WinogradVariant variants[MAX_WINOGRAD_VARIANTS] = {0};
    winograd_choose_variants(arena, task, target->vector_bytes / (int)sizeof(float), variants);
    const TeProgram *fast = rewrite_winograd_variant(arena, task, variants[0]);
    return work_of(fast ? fast : task);
}
