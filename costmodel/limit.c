#include "costmodel/limit.h"

#include "costmodel/estimate.h"
#include "costmodel/roofline.h"
#include "schedule/data/text.h"

#include <math.h>

/* The estimate takes all activations to be in some cache. Beyond this, no usual processor's holds them. */
static const double LAST_CACHE_BYTES = 32 << 20;

/* Moving data hides behind computing, so timings say little of its rate in a kernel this close to the peak.
 */
static const double NEAR_PEAK_SHARE = 2.0 / 3;
/* No core is faster than this over a typical one. A higher rate comes from FLOPs that were never executed. */
static const double MAX_PEAK_GAIN = 2;

/* The rest of a step's cycles wait for its loads. */
static double arithmetic_cycles(const NestCost *cost) {
    double units = (cost->step.arithmetic + cost->step.shuffles) / VECTOR_UNITS;
    return (units > 0 ? cost->step_cycles * fmin(units / cost->step.cycles, 1) : 0) + cost->finish_cycles;
}

/* The schedule's own, which are fewer than the task's with Winograd's method. A transform's table is mostly
 * zeros and ones, so it does not count. */
static double executed_flops(const NestCost *cost) {
    return cost->nest->indexing.coefficient ? 0 : cost->needed * te_stage_flops(cost->nest->tensor);
}

static double activation_bytes(const TeProgram *task) {
    double bytes = 0;
    for (const TeTensor *tensor = task->tensors; tensor < task->tensors + task->count; tensor++)
        if (te_is_argument(tensor) && tensor->kind != TE_CONST && !tensor->is_cold)
            bytes += sym_shape_typical_elements(&tensor->shape) * dtype_info(tensor->type)->bytes;
    return bytes;
}

Load limit_load(const TeProgram *task, const char *schedule, const Target *target, int threads) {
    g_autoptr(Arena) arena = arena_new();
    Schedule *parsed = NULL;
    LoopTree *tree = NULL;
    Error err;
    if (schedule_parse(arena, task, schedule, &parsed, &err) != TN_OK ||
        loop_tree_build(arena, parsed, &tree, &err) != TN_OK)
        return (Load){0};

    Load load = {.is_known = true};
    Roofline roofline = roofline_of(task, target, threads);
    Estimate estimate = estimate_loop_tree(tree, target, threads);
    for (const NestCost *nest = estimate.nests; nest < estimate.nests + estimate.count; nest++) {
        load.arithmetic += arithmetic_cycles(nest);
        load.peak_ms += executed_flops(nest) / roofline.flops_per_ms;
        load.near += nest->demand.near;
        load.far += nest->demand.far;
        load.least_near += nest->demand.least_near;
        load.crossing += nest->demand.crossing;
        load.weights += nest->demand.streamed + nest->demand.stalled;
    }

    /* The instructions of a task that computes nothing are all loads and stores. */
    if (te_flops(task) == 0)
        load.arithmetic = 0;
    /* The cycles of the first pass over such tensors go from the outer caches' account to memory's. */
    double bytes = activation_bytes(task);
    if (bytes > LAST_CACHE_BYTES) {
        load.outsized = bytes / threads / MEMORY_BYTES_PER_CYCLE;
        load.far = fmax(load.far - bytes / threads / L3_BYTES_PER_CYCLE, 0);
    }
    return load;
}

const char *limit_name(const Load *load, const LimitEvidence *evidence) {
    if (!load->is_known)
        return NULL;
    if (load->peak_ms >=
        NEAR_PEAK_SHARE * CLAMP(evidence->peak_gain, 1, MAX_PEAK_GAIN) * evidence->latency_ms)
        return "arithmetic";

    /* The estimate's traffic of the second-level cache includes the weights, wherever they come from. */
    const Rates *rates = &evidence->rates;
    double near = exp(rates->logs[RATE_NEAR]);
    double arithmetic = load->arithmetic * exp(rates->logs[RATE_COMPUTE]);
    double cache = fmax(load->near * near + load->far * exp(rates->logs[RATE_FAR]), load->least_near * near) +
                   load->crossing * exp(rates->logs[RATE_CROSSING]);
    double memory =
        (load->outsized + (evidence->is_cold ? load->weights : 0)) * exp(rates->logs[RATE_MEMORY]);
    if (memory > fmax(arithmetic, cache))
        return "memory";
    return arithmetic > cache ? "arithmetic" : "cache";
}
