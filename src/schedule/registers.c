#include "schedule/registers.h"

#include "base/integer.h"

int registers_per_value(const Nest *nest, const Target *target) {
    return (int)ceil_div((int64_t)nest->lanes * dtype_info(nest->tensor->type)->bytes, target->vector_bytes);
}

int registers_fence_period(const Nest *nest, const Target *target) {
    const StageSchedule *stage = nest->stage;
    int first = nest->first_unrolled, end = stage_first_loop(stage, LOOP_VECTOR),
        period = nest->unrolled_points;
    for (; first < end && stage->loops[first].axis >= nest->tensor->shape.rank; first++)
        period /= (int)stage->loops[first].extent;
    int64_t values = nest->accumulators;
    for (const Access *access = nest->accesses; access < nest->accesses + nest->access_count; access++) {
        int64_t loads = access->in_host;
        for (int position = first; position < end; position++)
            if (access->load->axes >> stage->loops[position].axis & 1)
                loads *= stage->loops[position].extent;
        values += loads;
    }
    bool all_fit = values * registers_per_value(nest, target) < target->vector_registers;
    return all_fit || period == nest->unrolled_points ? 0 : period;
}
