/* Repacking a constant is free at run time, so it is nearly always done. Copying another operand pays only
 * where loops inside the copy read it again. */
#include "tuner/sketch/rules.h"

#include <string.h>

void draw_prefetch(const Space *space, Pack *pack) {
    static const double WEIGHTS[] = {[0] = 1, [1] = 2, [2] = 2}; /* none, ahead of the loads, by blocks */
    int way = space_pick_weighted(space, WEIGHTS, G_N_ELEMENTS(WEIGHTS));
    pack->prefetch_bytes = way == 1 ? 2048 << space_pick(space, 5) : 0;
    pack->block_bytes = way == 2 ? space->target.l2_bytes / 2 : 0;
}

static bool can_prepare(const LoopTree *tree, const Nest *nest, const NestAccess *access) {
    const TeTensor *tensor = &tree->program->tensors[access->load->index];
    return tree->tensors[access->load->index].is_constant && tensor->kind != TE_TABLE &&
           !nest->region.in_prepare && access->load->count > 1 &&
           !(access->load->axes & nest->region.variable_axes);
}

/* The number of levels outside some loop that reads the operand again. */
static int reusing_levels(const Nest *nest, const StageSchedule *stage, const NestAccess *access) {
    int levels = stage_tile_entry(stage, nest->tensor->shape.rank);
    while (levels > 0 && (access->load->axes >> stage->loops[levels - 1].axis & 1))
        levels--;
    return access->load->axes ? levels : 0;
}

static void remove_pack(StageSchedule *stage, int p) {
    memmove(&stage->packs[p], &stage->packs[p + 1], (size_t)(--stage->pack_count - p) * sizeof(Pack));
}

static void add_pack(StageSchedule *stage, Pack pack) {
    if (stage->pack_count == SCHEDULE_MAX_PACKS)
        return;
    int p = stage->pack_count++;
    for (; p > 0 && stage->packs[p - 1].tensor > pack.tensor; p--)
        stage->packs[p] = stage->packs[p - 1];
    stage->packs[p] = pack;
}

static void pick_pack(const Space *space, const LoopTree *tree, const Nest *nest, const NestAccess *access,
                      StageSchedule *stage, double constant_chance, double copy_chance) {
    if (!nest_can_pack(nest, access) || tree->program->tensors[access->load->index].kind == TE_TABLE)
        return;
    int levels = reusing_levels(nest, stage, access);
    if (can_prepare(tree, nest, access)) {
        Pack pack = {.tensor = access->load->index, .level = PACK_IN_PREPARE};
        draw_prefetch(space, &pack);
        if (space_chance(space, constant_chance))
            add_pack(stage, pack);
    } else if (levels > 0 && space_chance(space, copy_chance)) {
        add_pack(stage, (Pack){.tensor = access->load->index,
                               .level = space_chance(space, 0.6) ? levels - 1 : space_pick(space, levels)});
    }
}

void draw_pack(const Space *space, const LoopTree *tree, const Nest *nest, const NestAccess *access,
               StageSchedule *stage) {
    for (int p = stage->pack_count - 1; p >= 0; p--)
        if (stage->packs[p].tensor == access->load->index)
            remove_pack(stage, p);
    double chance = access->packed ? 0.3 : 1;
    pick_pack(space, tree, nest, access, stage, chance, chance);
}

/* The chance of packing an operand at run time. It is high for the vector operand of dot products, since only
 * a pack lets one load fetch the terms of all lanes. */
static double chance_of_copy(const Nest *nest, const StageSchedule *stage, const NestAccess *access) {
    int vector = stage_first_loop(stage, LOOP_VECTOR);
    if (stage->dot.size > 1 && vector < stage->loop_count &&
        (access->load->axes >> stage->loops[vector].axis & 1))
        return 0.8;
    return nest->tensor->reduce_count > 0 ? 0.15 : 0;
}

/* A tile of matrices must pack the factor that gives its columns, and no other. Only the level is drawn. */
static void pack_columns(const Space *space, const LoopTree *tree, const Nest *nest, StageSchedule *stage) {
    const NestAccess *access = nest->body.accesses;
    while (!te_equal(access->load, nest_column_factor(nest, stage->dot)))
        access++;
    for (int p = stage->pack_count - 1; p >= 0; p--)
        if (stage->packs[p].tensor != access->load->index)
            remove_pack(stage, p);
    if (stage->pack_count == 0)
        pick_pack(space, tree, nest, access, stage, 1, 1);
}

bool rule_packing(const RuleContext *context) {
    const Space *space = context->space;
    const LoopTree *tree = context->tree;
    const Nest *nest = context->nest;
    StageSchedule *stage = context->stage;
    if (stage->dot.rows > 0)
        pack_columns(space, tree, nest, stage);
    for (int a = 0; context->redraw && stage->dot.rows == 0 && a < nest->body.access_count; a++)
        pick_pack(space, tree, nest, &nest->body.accesses[a], stage, 0.95,
                  chance_of_copy(nest, stage, &nest->body.accesses[a]));

    /* A mutation may have left a pack that is no longer legal. */
    for (int p = stage->pack_count - 1; p >= 0; p--) {
        Pack *pack = &stage->packs[p];
        const NestAccess *access = nest_access_to(nest, pack->tensor);
        if (!access || !nest_can_pack(nest, access))
            remove_pack(stage, p);
        else
            pack->level = MIN(pack->level, stage_tile_entry(stage, nest->tensor->shape.rank));
    }
    return true;
}
