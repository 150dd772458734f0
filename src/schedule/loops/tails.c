/* The tail of an axis whose length is known only at run time.
 *
 * Code for every remainder would grow with the square of the tile, and a full tile with surplus rows would
 * waste half a tile on every line of a small picture. Halving sizes need as much code again as the full tile,
 * and compute nothing in vain. Each piece also knows where it ends, so guards against padding fold for all
 * but the outermost points. */
#include "base/integer.h"
#include "schedule/loops/steps.h"

static int count_unrolled_loops(const Nest *nest, int axis, int *position) {
    int count = 0;
    for (int p = nest->tile.first_unrolled; p < stage_first_loop(nest->stage, LOOP_VECTOR); p++) {
        if (nest->stage->loops[p].axis == axis && nest->stage->loops[p].extent > 1) {
            *position = p;
            count++;
        }
    }
    return count;
}

TailLadder nest_tail_ladder(const Nest *nest, int axis) {
    int64_t tile = nest->tile.sizes[axis], period = nest->indexing.periods[axis];
    bool is_dimension = axis < nest->tensor->shape.rank;
    TailLadder ladder = {
        .unit = tile, .unrolled_loop = -1, .is_masked = is_dimension || axis == nest->tile.vector_axis};
    if (count_unrolled_loops(nest, axis, &ladder.unrolled_loop) > 0)
        ladder.unit = nest->counters.strides[ladder.unrolled_loop];
    /* A piece that started within a period would have to divide its indices. */
    if (ladder.unit == 1 && is_dimension && axis != nest->tile.vector_axis && tile % period == 0)
        ladder.unit = period;

    for (int64_t units = tile / ladder.unit; units > 1;) {
        units = ceil_div(units, 2);
        ladder.sizes[ladder.count++] = units * ladder.unit;
    }
    return ladder;
}

tn_status loop_tree_check_tails(const Nest *nest, int axis, double *growth, Error *err) {
    if (count_unrolled_loops(nest, axis, &(int){0}) > 1)
        return error_set(err, "the size of %s is open, so it may have only one unrolled loop",
                         te_axis_name(nest->tensor, axis));

    TailLadder ladder = nest_tail_ladder(nest, axis);
    int64_t values = nest->tile.sizes[axis] + (ladder.unit == 1   ? 0
                                               : ladder.is_masked ? ladder.unit
                                                                  : ladder.unit * (ladder.unit - 1));
    for (int s = 0; s < ladder.count; s++)
        values += ladder.sizes[s];
    *growth = (double)values / (double)nest->tile.sizes[axis];
    return TN_OK;
}
