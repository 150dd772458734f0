/* Which of a root nest's parallel iterations a thread computes. Each thread owns an equal run of them. In a
 * large nest, it takes that run a few pieces at a time, and then helps the others with theirs, so that a slow
 * core holds them up less. */
#include "runtime/kernel.h"
#include "schedule/lower/lowering.h"

/* For each thread. With fewer, taking pieces and looking for more could cost what it saves. */
static const double MIN_SHARED_POINTS = 2e6;

static IrValue with(IrBuilder *ir, IrValue left, TeOp op, int64_t right) {
    return ir_binary(ir, op, left, ir_index(ir, right));
}

static int parallel_loops(const Nest *nest) {
    return stage_first_loop(nest->stage, LOOP_SERIAL);
}

static IrValue start_of_thread(IrBuilder *ir, const Nest *nest, IrValue thread) {
    IrValue iterations = ir_size(ir, lower_count_iterations(nest, 0, parallel_loops(nest)));
    IrValue threads = ir_builtin(ir, IR_THREAD_COUNT, 1);
    IrValue scaled = ir_binary(ir, TE_ADD, ir_binary(ir, TE_MUL, thread, iterations), threads);
    return lower_quotient(ir, with(ir, scaled, TE_SUB, 1), threads);
}

/* The number of parallel loops around the innermost producer or pack that lies outside some of them. A piece
 * must not cut an iteration of those, or the work would be repeated. */
static int uncut_level(const LoopTree *tree, const Nest *nest) {
    int loops = parallel_loops(nest), level = -1;
    for (int n = 0; n < tree->nest_count; n++)
        if (tree->nests[n]->region.parent == nest && tree->nests[n]->stage->level < loops)
            level = MAX(level, tree->nests[n]->stage->level);
    for (int p = 0; p < nest->stage->pack_count; p++)
        if (nest->stage->packs[p].level != PACK_IN_PREPARE && nest->stage->packs[p].level < loops)
            level = MAX(level, nest->stage->packs[p].level);
    return level < 0 ? loops : level;
}

/* At typical sizes, with those of the nests inside it. */
static double count_points(const LoopTree *tree, const Nest *nest) {
    double points = te_stage_points(nest->tensor);
    for (int n = 0; n < tree->nest_count; n++)
        points += tree->nests[n]->region.parent == nest ? count_points(tree, tree->nests[n]) : 0;
    return points;
}

static IrValue start_of_piece(IrBuilder *ir, const Nest *nest, IrValue piece, IrValue unit) {
    IrValue owner = lower_quotient(ir, piece, ir_index(ir, TUNED_PIECES_PER_THREAD));
    IrValue start = start_of_thread(ir, nest, owner);
    IrValue length = ir_binary(ir, TE_SUB, start_of_thread(ir, nest, with(ir, owner, TE_ADD, 1)), start);
    IrValue scaled = ir_binary(ir, TE_MUL, length, with(ir, piece, TE_BIT_AND, TUNED_PIECES_PER_THREAD - 1));
    IrValue even =
        ir_binary(ir, TE_ADD, start, lower_quotient(ir, scaled, ir_index(ir, TUNED_PIECES_PER_THREAD)));
    return ir_binary(ir, TE_MAX, ir_binary(ir, TE_MUL, lower_quotient(ir, even, unit), unit), start);
}

int lower_open_share(Lowering *lowering, const Nest *nest, Share *share) {
    IrBuilder *ir = lowering->ir;
    int level = uncut_level(lowering->tree, nest);
    int64_t most_threads = (int64_t)MIN(count_points(lowering->tree, nest) / MIN_SHARED_POINTS, INT32_MAX);
    bool is_shared = level > 0 && most_threads > 1 && !nest->region.in_prepare;

    IrValue end;
    if (is_shared) {
        IrValue unit = ir_size(ir, lower_count_iterations(nest, level, parallel_loops(nest)));
        unit = with(ir, unit, TE_MAX, 1);
        IrValue pieces = ir_pieces(ir, with(ir, ir_builtin(ir, IR_THREAD_COUNT, 1), TE_LE, most_threads));
        share->first = start_of_piece(ir, nest, with(ir, pieces, TE_SHIFT_RIGHT, TUNED_PIECE_BITS), unit);
        end = start_of_piece(ir, nest, with(ir, pieces, TE_BIT_AND, ((int64_t)1 << TUNED_PIECE_BITS) - 1),
                             unit);
    } else {
        share->first = start_of_thread(ir, nest, ir_builtin(ir, IR_THREAD, 1));
        end = start_of_thread(ir, nest, with(ir, ir_builtin(ir, IR_THREAD, 1), TE_ADD, 1));
    }

    ir_if(ir, ir_binary(ir, TE_LT, share->first, end));
    share->last = with(ir, end, TE_SUB, 1);
    return 1 + is_shared;
}
