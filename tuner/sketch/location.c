/* A nest runs at the root, or inside loops that surround all its readers. */
#include "tuner/sketch/rules.h"

/* The deepest level of `host` that surrounds all the nest's readers, or -1. */
static int deepest_level(const LoopTree *tree, const Nest *nest, const Nest *host) {
    int deepest = host->tile.first_unrolled;
    for (int n = tree->nest_count - 1; tree->nests[n] != nest; n--) {
        const Nest *reader = tree->nests[n];
        if (nest_reads(tree, reader, nest))
            deepest = MIN(deepest, reader == host ? host->tile.entry : nest_level_in(reader, host));
    }
    return deepest;
}

bool nest_must_be_at_root(const LoopTree *tree, const Nest *nest) {
    for (int m = 0; m < nest->body.member_count; m++)
        if (tree->program->tensors[nest->body.members[m]].is_output)
            return true;
    return tree->tensors[nest->host].is_constant; /* there it is computed at compile time */
}

bool rule_location(const Space *space, const LoopTree *tree, const Nest *nest, StageSchedule *stage,
                   bool redraw) {
    const Nest *hosts[TE_MAX_TENSORS];
    int levels[TE_MAX_TENSORS], count = 0;
    if (!redraw && stage->place == PLACE_ROOT)
        return false;
    for (int n = tree->nest_count - 1; tree->nests[n] != nest && !nest_must_be_at_root(tree, nest); n--) {
        hosts[count] = tree->nests[n];
        levels[count] = deepest_level(tree, nest, hosts[count]);
        if (levels[count] < 0 || hosts[count]->region.in_prepare)
            continue;
        if (!redraw && hosts[count]->host == stage->host) {
            stage->level = MIN(stage->level, levels[count]);
            return false;
        }
        count++;
    }
    if (count == 0 || space_chance(space, 0.35)) {
        stage->place = PLACE_ROOT;
        stage->host = stage->level = 0;
        return true;
    }
    int pick = space_pick(space, count);
    stage->place = PLACE_INSIDE;
    stage->host = hosts[pick]->host;
    stage->level = space_pick(space, levels[pick] + 1);
    return true;
}
