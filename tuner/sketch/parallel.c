/* The outermost loops over dimensions of a nest at the root become parallel: usually just enough of them to
 * give every thread an even share. */
#include "tuner/sketch/rules.h"

/* With this many iterations for each thread, the shares are even. */
enum { ENOUGH_ITERATIONS = 12 };

bool rule_parallel(const RuleContext *context) {
    const Space *space = context->space;
    const Nest *nest = context->nest;
    StageSchedule *stage = context->stage;
    int end = stage_first_loop(stage, LOOP_UNROLLED), most = 0;
    while (!nest->region.parent && !nest->region.in_prepare && most < end &&
           stage->loops[most].axis < nest->tensor->shape.rank)
        most++;

    int wanted = 0;
    bool redraw = context->redraw || context->draft->needs_place[nest->host];
    if (!redraw && space->threads > 1) {
        for (int position = 0; position < end; position++)
            wanted += stage->loops[position].kind == LOOP_PARALLEL;
    } else if (space->threads > 1 && space_chance(space, 0.2)) {
        wanted = space_pick(space, most + 1);
    } else {
        /* For one thread too, since a library that is tuned for one may still be run on several. */
        double iterations = 1;
        while (wanted < most && iterations < ENOUGH_ITERATIONS * space->threads)
            iterations *= (double)stage->loops[wanted++].extent;
    }

    for (int position = 0; position < end; position++)
        stage->loops[position].kind = position < MIN(wanted, most) ? LOOP_PARALLEL : LOOP_SERIAL;
    return true;
}
