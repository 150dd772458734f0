#include "costmodel/estimate.h"

#include <math.h>

enum { CALL_CYCLES = 40, BARRIER_CYCLES = 400 };
/* In a model, a kernel's instructions come from an outer cache. They also take time to compile, so each
 * counts as this part of the nest's time, which lets the shorter code win where all else is equal. */
#define FETCH_CYCLES 1.0
#define PRICE_OF_CODE 4e-5
/* A library that is tuned for one thread may be run on several, so a nest with no parallel loop counts as
 * this much slower. */
#define PRICE_OF_SERIAL 0.03

/* Threads get equal runs of the loops' steps, even of those that lie beyond an axis's end. The first thread
 * has the fewest such. `cost->counts` must still be those of all threads. */
static double share_of_first_thread(const NestCost *cost, int parallel) {
    const Nest *nest = cost->nest;
    double covered[TE_MAX_AXES], left = cost->threads, share = 1;
    for (int axis = 0; axis < nest->tensor->shape.rank; axis++)
        covered[axis] = cost->counts[parallel][axis];
    for (const Loop *loop = nest->stage->loops; loop < nest->stage->loops + parallel; loop++) {
        double cut = MIN(left, (double)loop->extent);
        covered[loop->axis] *= (double)loop->extent / cut;
        left /= cut;
    }

    for (int axis = 0; axis < nest->tensor->shape.rank; axis++)
        share *= MIN(covered[axis] / (double)nest->region.typical[axis], 1);
    return share;
}

static void count_iterations(NestCost *cost) {
    int threads = cost->threads;
    const Nest *nest = cost->nest;
    const StageSchedule *stage = nest->stage;
    int axes = te_axis_count(nest->tensor), parallel = stage_first_loop(stage, LOOP_SERIAL);
    double spans[TE_MAX_AXES], steps[TE_MAX_AXES];
    for (int axis = 0; axis < axes; axis++) {
        spans[axis] = stage_step(stage, axis);
        steps[axis] = ceil((double)nest->region.typical[axis] / spans[axis]);
    }
    for (int level = stage->loop_count; level >= 0; level--) {
        if (level < stage->loop_count) {
            int axis = stage->loops[level].axis;
            spans[axis] *= (double)stage->loops[level].extent;
            steps[axis] = ceil((double)nest->region.typical[axis] / spans[axis]);
        }
        cost->iterations[level] = 1;
        for (int axis = 0; axis < axes; axis++) {
            cost->counts[level][axis] = MIN(spans[axis], (double)nest->region.typical[axis]);
            cost->iterations[level] *= steps[axis];
        }
    }
    double one_iteration = 1;
    for (int axis = 0; axis < axes; axis++)
        one_iteration *= cost->counts[parallel][axis] / (double)nest->region.typical[axis];
    cost->share =
        MIN(ceil(cost->iterations[parallel] / threads) * one_iteration, 1.0 / threads + one_iteration / 2);
    if (parallel > 0 && threads > 1)
        cost->share = MAX(cost->share, share_of_first_thread(cost, parallel));
    cost->share = parallel == 0 ? 1 : MIN(MAX(cost->share, one_iteration), 1);

    /* From here on the counts are one thread's. It gets a part of the outermost parallel loops. */
    double left = 1 / cost->share, taken = 1;
    for (int level = 0; level < stage->loop_count; level++) {
        if (level < parallel) {
            double cut = MIN(left, (double)stage->loops[level].extent);
            for (int outer = 0; outer <= level; outer++) {
                double *count = &cost->counts[outer][stage->loops[level].axis];
                *count = MAX(*count / cut, 1);
            }
            left /= cut;
            taken *= cut;
        }
        cost->iterations[level + 1] = MAX(cost->iterations[level + 1] / taken, 1);
    }
}

static void find_patterns(LoopTree *tree, NestCost *cost) {
    const Nest *nest = cost->nest;
    cost->patterns = ARENA_NEW(tree->arena, AccessPattern, nest->body.access_count + nest->body.member_count);
    for (int a = 0; a < nest->body.access_count; a++)
        pattern_of_load(tree, nest, nest->body.accesses[a].load, &cost->patterns[cost->pattern_count++]);
    for (int m = 0; m < nest->body.member_count; m++)
        if (tree->tensors[nest->body.members[m]].storage >= 0)
            pattern_of_store(tree, nest, m, &cost->patterns[cost->pattern_count++]);
}

double estimate_iterations_entered(const NestCost *cost, int level) {
    const StageSchedule *stage = cost->nest->stage;
    int parallel = stage_first_loop(stage, LOOP_SERIAL);
    double most = ceil(cost->iterations[level] - 0.2), inner = 1, all = 1;
    for (int position = 0; position < parallel; position++) {
        all *= (double)stage->loops[position].extent;
        inner *= position < level ? 1 : (double)stage->loops[position].extent;
    }

    /* A share in the middle may begin in one iteration and end in another. */
    for (int thread = 1; inner > 1 && thread + 1 < cost->threads; thread++) {
        double first = ceil(all * thread / cost->threads),
               last = ceil(all * (thread + 1) / cost->threads) - 1;
        most = fmax(most, floor(last / inner) - floor(first / inner) + 1);
    }
    return most;
}

static double count_runs(const Estimate *estimate, const Nest *nest) {
    for (const NestCost *parent = estimate->nests; parent < estimate->nests + estimate->count; parent++)
        if (nest->region.parent && parent->nest == nest->region.parent)
            return parent->runs * estimate_iterations_entered(parent, nest->stage->level);
    return 1;
}

static bool can_be_shared(const Nest *nest) {
    while (nest->region.parent && nest->region.parent->region.parent)
        nest = nest->region.parent;
    if (nest->region.parent)
        return nest->stage->level > 0 && can_be_shared(nest->region.parent);
    return stage_first_loop(nest->stage, LOOP_SERIAL) > 0;
}

Estimate estimate_loop_tree(LoopTree *tree, const Target *target, int threads) {
    Estimate estimate = {.nests = ARENA_NEW(tree->arena, NestCost, tree->nest_count),
                         .count = tree->nest_count};
    for (int n = tree->nest_count - 1; n >= 0; n--) {
        NestCost *cost = &estimate.nests[n];
        const Nest *nest = cost->nest = tree->nests[n];
        if (nest->region.in_prepare)
            continue;
        cost->threads = threads;
        cost->runs = count_runs(&estimate, nest);
        cost->needed = nest_share_before_horizon(tree, nest);
        cost->counts = ARENA_NEW(tree->arena, AxisCounts, nest->stage->loop_count + 1);
        count_iterations(cost);
        find_patterns(tree, cost);
        cost->registers = registers_count(tree, nest, target);
        estimate_compute(tree, target, cost);
        estimate_memory(tree, target, cost);
        Demand *demand = &cost->demand;
        demand->busy =
            (float)(cost->step_cycles + cost->finish_cycles + cost->loop_cycles + cost->pack_cycles);
        demand->fixed =
            (float)(cost->instructions * FETCH_CYCLES + (n == tree->nest_count - 1 ? CALL_CYCLES : 0));
        demand->barriers = threads > 1 && !nest->region.parent ? BARRIER_CYCLES : 0;
        demand->surcharge = (float)(cost->instructions * PRICE_OF_CODE +
                                    (threads == 1 && !can_be_shared(nest) ? PRICE_OF_SERIAL : 0));
        cost->cycles = demand_cycles(demand);
        estimate.cycles += cost->cycles;
        demands_add(&estimate.demands, demand);
    }
    estimate.ms = demands_ms(&estimate.demands, &(Rates){0});
    return estimate;
}
