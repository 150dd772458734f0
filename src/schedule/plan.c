#include "schedule/plan_steps.h"

static tn_status plan_nest(Plan *plan, Nest *nest, PlanChooser *chooser, Error *err) {
    if (chooser)
        chooser->place(chooser, plan, nest);
    TRY(plan_infer_region(plan, nest, err));
    plan_find_guards(plan, nest);
    plan_find_periods(plan, nest);
    if (chooser && !chooser->tile(chooser, plan, nest))
        return error_set(err, "no loops were found for it");
    TRY(plan_check_loops(plan, nest, err));
    TRY(plan_find_blocks(nest, err));
    return plan_classify_tiles(plan, nest, err);
}

tn_status plan_choose(Arena *arena, const Schedule *schedule, PlanChooser *chooser, Plan **result,
                      Error *err) {
    Plan *plan = *result = ARENA_NEW(arena, Plan, 1);
    plan->arena = plan->symbols.arena = arena;
    plan->schedule = schedule;
    plan->program = schedule->program;
    TRY(plan_form_nests(plan, err));
    /* A region follows from the loops of its readers, so these come first. */
    for (int n = plan->nest_count - 1; n >= 0; n--)
        if (plan_nest(plan, plan->nests[n], chooser, err) != TN_OK)
            return error_context(err, "stage %s", plan->nests[n]->tensor->name);
    TRY(plan_assign_storage(plan, err));
    for (int n = 0; n < plan->nest_count; n++)
        if (plan->nests[n]->row && plan_check_matrices(plan, plan->nests[n], err) != TN_OK)
            return error_context(err, "stage %s", plan->nests[n]->tensor->name);
    plan_find_overwrites(plan);
    return TN_OK;
}

tn_status plan_build(Arena *arena, const Schedule *schedule, Plan **plan, Error *err) {
    return plan_choose(arena, schedule, NULL, plan, err);
}
