#include "schedule/plan_steps.h"

static tn_status plan_nest(Plan *plan, Nest *nest, Schedule *editable, NestChooser *choose, void *context,
                           Error *err) {
    TRY(plan_infer_region(plan, nest, err));
    plan_find_guards(plan, nest);
    if (choose)
        choose(plan, nest, context);
    if (editable && !schedule_fit_loops(editable, nest->host, nest->extents))
        return error_set(err, "more than %d loops", SCHEDULE_MAX_LOOPS);
    TRY(plan_check_loops(plan, nest, err));
    return plan_classify_tiles(plan, nest, err);
}

static tn_status build(Arena *arena, const Schedule *schedule, Schedule *editable, NestChooser *choose,
                       void *context, Plan **result, Error *err) {
    Plan *plan = *result = ARENA_NEW(arena, Plan, 1);
    plan->arena = plan->symbols.arena = arena;
    plan->schedule = schedule;
    plan->program = schedule->program;
    TRY(plan_form_nests(plan, err));
    /* A region follows from the loops of its readers, so these come first. */
    for (int n = plan->nest_count - 1; n >= 0; n--)
        if (plan_nest(plan, plan->nests[n], editable, choose, context, err) != TN_OK)
            return error_context(err, "stage %s", plan->nests[n]->tensor->name);
    return plan_assign_storage(plan, err);
}

tn_status plan_build(Arena *arena, const Schedule *schedule, Plan **plan, Error *err) {
    return build(arena, schedule, NULL, NULL, NULL, plan, err);
}

tn_status plan_fit(Arena *arena, Schedule *schedule, NestChooser *choose, void *context, Plan **plan,
                   Error *err) {
    return build(arena, schedule, schedule, choose, context, plan, err);
}
