/* Finds the inputs that an output may overwrite, as the sum of a residual connection can.
 *
 * A nest at the root stores each element once. If it loads an input only at that same element, and stores
 * nothing else, then whatever needs the old value comes before the store, in any order of loops, threads and
 * instructions. */
#include "schedule/loops/steps.h"

/* The output that is all that the nest stores, or -1. */
static int only_result(const LoopTree *tree, const Nest *nest) {
    int result = -1;
    for (int m = 0; m < nest->body.member_count; m++) {
        int t = nest->body.members[m];
        if (tree->tensors[t].storage < 0)
            continue;
        if (result >= 0 || !tree->program->tensors[t].is_output)
            return -1;
        result = t;
    }
    return result;
}

static bool has_other_access(const LoopTree *tree, const NestAccess *access) {
    for (int n = 0; n < tree->nest_count; n++) {
        const Nest *nest = tree->nests[n];
        for (int a = 0; a < nest->body.access_count; a++)
            if (&nest->body.accesses[a] != access &&
                nest->body.accesses[a].load->index == access->load->index)
                return true;
    }
    return false;
}

static int argument_of(const LoopTree *tree, int tensor) {
    return tree->storages[tree->tensors[tensor].storage].argument.position;
}

void loop_tree_find_overwrites(LoopTree *tree) {
    for (int n = 0; n < tree->nest_count; n++) {
        const Nest *nest = tree->nests[n];
        int result = nest->region.parent ? -1 : only_result(tree, nest);
        for (int a = 0; result >= 0 && a < nest->body.access_count; a++) {
            const NestAccess *access = &nest->body.accesses[a];
            const TeTensor *input = &tree->program->tensors[access->load->index],
                           *output = &tree->program->tensors[result];
            if (input->kind == TE_INPUT && input->type == output->type && input->pitch == output->pitch &&
                sym_shape_equal(&input->shape, &output->shape) && load_is_identity(access->load) &&
                !access->packed && !has_other_access(tree, access))
                tree->info.overwritten_by[argument_of(tree, access->load->index)] =
                    (uint16_t)(1 + argument_of(tree, result));
        }
    }
}
