/* Finds the inputs that an output may overwrite, as the sum of a residual connection can.
 *
 * A nest at the root stores each element once. If it loads an input only at that same element, and stores
 * nothing else, then whatever needs the old value comes before the store, in any order of loops, threads and
 * instructions. */
#include "schedule/plan_steps.h"

/* The output that is all that the nest stores, or -1. */
static int only_result(const Plan *plan, const Nest *nest) {
    int result = -1;
    for (int m = 0; m < nest->member_count; m++) {
        int t = nest->members[m];
        if (plan->tensors[t].storage < 0)
            continue;
        if (result >= 0 || !plan->program->tensors[t].is_output)
            return -1;
        result = t;
    }
    return result;
}

static bool has_other_access(const Plan *plan, const Access *access) {
    for (int n = 0; n < plan->nest_count; n++) {
        const Nest *nest = plan->nests[n];
        for (int a = 0; a < nest->access_count; a++)
            if (&nest->accesses[a] != access && nest->accesses[a].load->index == access->load->index)
                return true;
    }
    return false;
}

static int argument_of(const Plan *plan, int tensor) {
    return plan->storages[plan->tensors[tensor].storage].argument;
}

void plan_find_overwrites(Plan *plan) {
    for (int n = 0; n < plan->nest_count; n++) {
        const Nest *nest = plan->nests[n];
        int result = nest->parent ? -1 : only_result(plan, nest);
        for (int a = 0; result >= 0 && a < nest->access_count; a++) {
            const Access *access = &nest->accesses[a];
            const TeTensor *input = &plan->program->tensors[access->load->index],
                           *output = &plan->program->tensors[result];
            if (input->kind == TE_INPUT && input->type == output->type && input->pitch == output->pitch &&
                shape_equal(&input->shape, &output->shape) && load_is_identity(access->load) &&
                !access->packed && !has_other_access(plan, access))
                plan->info.overwritten_by[argument_of(plan, access->load->index)] =
                    (uint16_t)(1 + argument_of(plan, result));
        }
    }
}
