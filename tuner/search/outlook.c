/* What a task is likely to take, from its programs alone and before any search. */
#include "tuner/rewrites/rewrite.h"
#include "tuner/search/search.h"

static Outlook outlook_of(const TeProgram *program) {
    bool constants[TE_MAX_TENSORS];
    te_find_constants(program, constants);
    Outlook outlook = {0};
    for (int t = 0; t < program->count; t++) {
        const TeTensor *tensor = &program->tensors[t];
        if (tensor->kind == TE_STAGE && constants[t])
            outlook.derived_bytes = MAX(outlook.derived_bytes, shape_bytes(&tensor->shape, tensor->type));
        else if (tensor->kind == TE_STAGE)
            outlook.flops += te_stage_flops(tensor);
    }
    return outlook;
}

Outlook search_outlook(const TeProgram *task, const Target *target) {
    g_autoptr(Arena) arena = arena_new();
    FastFilter filters[MAX_FAST_FILTERS] = {0};
    offer_fast_filters(arena, task, target->vector_bytes / (int)sizeof(float), filters);
    const TeProgram *fast = rewrite_fast_filter(arena, task, filters[0]);
    return outlook_of(fast ? fast : task);
}
