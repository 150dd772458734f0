#include "costmodel/roofline.h"

#include "te/scaled_sum.h"

#include <math.h>

static const double FLOPS_PER_LANE_PER_MS = 1e7; /* two multiply-adds a cycle at 2.5 GHz */
static const double WEIGHT_BYTES_PER_MS = 1.2e7, ACTIVATION_BYTES_PER_MS = 5e7;
/* With the scales, on a target that multiplies bytes. */
static const double SCALED_PRODUCTS_PER_LANE = 3;

/* The products of one lane in the time of one multiply-add. */
static double products_per_lane(const TeProgram *task, const TeTensor *stage, const TeExpr *const factors[2],
                                const Target *target) {
    DotFactors described = dot_describe(task, factors);
    const DType *types = described.types;
    uint32_t shared = factors[0]->axes & factors[1]->axes;
    if (stage->shape.rank > 0 && (shared >> (stage->shape.rank - 1) & 1))
        return 1; /* both factors differ from lane to lane, as in a depthwise filter */
    DotKind matrix = dot_find_matrix(target->dots, types);
    if (matrix != DOT_KIND_COUNT)
        return (double)MATRIX_SIDE * DOT_WORD_BYTES / dtype_info(types[0])->bytes / target->dots[matrix].cost;
    DotChoice choice;
    int size = dot_widest_size(target->dots, described);
    return size > 0 && dot_choose(target->dots, described, size, &choice) ? (double)size / choice.cost : 1;
}

Roofline roofline_of(const TeProgram *task, const Target *target, int threads) {
    double products = 1, max_points = 0;
    for (const TeTensor *stage = task->tensors; stage < task->tensors + task->count; stage++) {
        const TeExpr *factors[2];
        ScaledSum sum;
        if (te_find_scaled_sum(stage, stage->body, &sum))
            products = MAX(products, SCALED_PRODUCTS_PER_LANE);
        if (dot_find_factors(stage, stage->body, factors) && te_stage_points(stage) > max_points) {
            max_points = te_stage_points(stage);
            products = products_per_lane(task, stage, factors, target);
        }
    }
    double lanes = (double)target->vector_bytes / sizeof(float) * threads;
    /* Cores have their own caches for activations, but share the way to the weights. */
    return (Roofline){lanes * products * FLOPS_PER_LANE_PER_MS, ACTIVATION_BYTES_PER_MS * threads,
                      WEIGHT_BYTES_PER_MS * sqrt(threads)};
}
