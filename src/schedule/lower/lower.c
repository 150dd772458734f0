/* A loop tree's nests in order, and the loops outside their tiles. */
#include "schedule/lower/lowering.h"
#include "te/verify.h"

IrValue lower_quotient(IrBuilder *ir, IrValue a, IrValue b) {
    return ir_cast(ir, DTYPE_I64,
                   ir_binary(ir, TE_DIV, ir_cast(ir, DTYPE_U64, a), ir_cast(ir, DTYPE_U64, b)));
}

static IrValue end_within_box(Lowering *lowering, const Cursor *cursor, int position) {
    IrBuilder *ir = lowering->ir;
    const Nest *nest = cursor->nest;
    const Loop *loop = &nest->stage->loops[position];
    int64_t stride = nest->counters.strides[position];
    Affine left =
        affine_add(lowering->symbols, affine_constant(nest->region.extents[loop->axis] + stride - 1),
                   cursor->offsets[loop->axis], -1);
    IrValue end = ir_size(ir, nest_trip_count(nest, position));
    if ((nest->region.open_axes >> loop->axis & 1) || affine_range(left).low >= loop->extent * stride)
        return end;
    return ir_binary(ir, TE_MIN, end,
                     lower_quotient(ir, lower_affine(lowering, cursor, left), ir_index(ir, stride)));
}

IrValue lower_loop_end(Lowering *lowering, const Cursor *cursor, int position) {
    IrBuilder *ir = lowering->ir;
    const Nest *nest = cursor->nest;
    const Loop *loop = &nest->stage->loops[position];
    IrValue end = end_within_box(lowering, cursor, position);
    if (!(nest->region.variable_axes >> loop->axis & 1))
        return end;

    if (!loop->is_open) {
        int64_t stride = nest->counters.strides[position];
        IrValue left = lower_affine(
            lowering, cursor, affine_offset(cursor_values_left(lowering, cursor, loop->axis), stride - 1));
        left = ir_binary(ir, TE_MAX, left, ir_index(ir, 0));
        end = ir_binary(ir, TE_MIN, end, lower_quotient(ir, left, ir_index(ir, stride)));
    }
    /* A reduction without terms has results all the same, so its loops outside the tile take one step. */
    bool must_run = loop->axis >= nest->tensor->shape.rank && position < nest->tile.entry;
    return must_run ? ir_binary(ir, TE_MAX, end, ir_index(ir, 1)) : end;
}

void lower_loop(Lowering *lowering, Cursor *cursor, int position, StepRange range) {
    Symbol *symbol = cursor->nest->counters.symbols[position];
    symbol->value = ir_loop(lowering->ir, range.begin, range.end);
    cursor_advance(lowering, cursor, position, affine_symbol(lowering->symbols, symbol));
}

StepRange lower_all_steps(Lowering *lowering, const Cursor *cursor, int position) {
    IrValue begin = ir_index(lowering->ir, 0), end = lower_loop_end(lowering, cursor, position);
    return (StepRange){begin, lower_end_at_horizon(lowering, cursor, position, end)};
}

StepRange lower_block_loop(Lowering *lowering, IrValue end, int64_t steps) {
    IrBuilder *ir = lowering->ir;
    IrValue length = ir_index(ir, steps);
    IrValue blocks = lower_quotient(ir, ir_binary(ir, TE_ADD, end, ir_index(ir, steps - 1)), length);
    IrValue first = ir_binary(ir, TE_MUL, ir_loop(ir, ir_index(ir, 0), blocks), length);
    return (StepRange){first, ir_binary(ir, TE_MIN, ir_binary(ir, TE_ADD, first, length), end)};
}

Size lower_count_iterations(const Nest *nest, int first, int end) {
    Size iterations = size_of(1);
    for (int position = first; position < end; position++)
        iterations = size_mul(iterations, nest_trip_count(nest, position));
    return iterations;
}

/* Whether this is the outermost loop over rows whose work grows with a horizon. */
static bool has_growing_steps(const Lowering *lowering, const Nest *nest, int position) {
    const Horizon *horizon = lowering->tree->tensors[nest->host].terms_horizon;
    return horizon && nest->stage->loops[position].is_open &&
           nest->stage->loops[position].axis == horizon->row;
}

/* Takes the loop's steps from its two ends in turn, so that equal runs of them have about equal work. The
 * cursor's counter stays the number of steps taken, by which the threads' shares go. */
static void lower_alternating_loop(Lowering *lowering, Cursor *cursor, int position, StepRange range) {
    IrBuilder *ir = lowering->ir;
    Symbol *step = cursor->nest->counters.symbols[position];
    Symbol *taken = symbol_new_counter(lowering->symbols, step->range, step->depth);
    taken->is_open = true;
    taken->value = ir_loop(ir, range.begin, range.end);

    IrValue one = ir_index(ir, 1), half = ir_binary(ir, TE_SHIFT_RIGHT, taken->value, one);
    IrValue last = ir_size(ir, size_plus(nest_trip_count(cursor->nest, position), -1));
    IrValue is_odd = ir_binary(ir, TE_EQ, ir_binary(ir, TE_BIT_AND, taken->value, one), one);
    step->value = ir_select(ir, is_odd, ir_binary(ir, TE_SUB, last, half), half);
    cursor_advance(lowering, cursor, position, affine_symbol(lowering->symbols, step));
    cursor->counters[position] = affine_symbol(lowering->symbols, taken);
}

/* The parallel loops stay real loops, each limited to the iterations that overlap the thread's share. */
static void lower_parallel_loop(Lowering *lowering, Cursor *cursor, int position, Share share) {
    IrBuilder *ir = lowering->ir;
    const Nest *nest = cursor->nest;
    Affine before = affine_constant(0);
    IrValue extra = IR_NONE;
    for (int outer = 0; outer < position; outer++)
        lower_add_stride(lowering, cursor, cursor->counters[outer],
                         lower_count_iterations(nest, outer + 1, position + 1), &before, &extra);
    IrValue done = lower_affine(lowering, cursor, before);
    if (extra != IR_NONE)
        done = ir_binary(ir, TE_ADD, done, extra);

    IrValue inner =
        ir_size(ir, lower_count_iterations(nest, position + 1, stage_first_loop(nest->stage, LOOP_SERIAL)));
    IrValue begin = ir_binary(ir, TE_SUB, lower_quotient(ir, share.first, inner), done);
    IrValue last = ir_binary(ir, TE_SUB, lower_quotient(ir, share.last, inner), done);
    IrValue end = ir_binary(ir, TE_ADD, last, ir_index(ir, 1));

    /* In two statements, so that the values' numbers do not depend on the order in which C evaluates
     * arguments. */
    end = ir_binary(ir, TE_MIN, end, lower_loop_end(lowering, cursor, position));
    begin = ir_binary(ir, TE_MAX, begin, ir_index(ir, 0));
    if (has_growing_steps(lowering, nest, position))
        lower_alternating_loop(lowering, cursor, position, (StepRange){begin, end});
    else
        lower_loop(lowering, cursor, position, (StepRange){begin, end});
}

static Cursor cursor_start(const Nest *nest) {
    return (Cursor){.nest = nest, .lanes = 1, .active = 1};
}

static void lower_nest(Lowering *lowering, const Nest *nest, Share share) {
    Cursor cursor = cursor_start(nest);
    for (int position = 0; position < nest->tile.entry; position++) {
        lower_producers(lowering, &cursor, position);
        if (nest->stage->loops[position].kind == LOOP_PARALLEL)
            lower_parallel_loop(lowering, &cursor, position, share);
        else
            lower_loop(lowering, &cursor, position, lower_all_steps(lowering, &cursor, position));
    }
    lower_producers(lowering, &cursor, nest->tile.entry);
    lower_tile(lowering, &cursor);
    for (int position = 0; position < nest->tile.entry; position++)
        ir_end(lowering->ir);
}

void lower_producers(Lowering *lowering, const Cursor *cursor, int level) {
    const Nest *nest = cursor->nest;
    for (int n = 0; n < lowering->tree->nest_count; n++) {
        const Nest *producer = lowering->tree->nests[n];
        if (producer->region.parent == nest && producer->stage->level == level)
            lower_nest(lowering, producer, (Share){IR_NONE, IR_NONE});
    }
    for (int p = 0; p < nest->stage->pack_count; p++)
        if (nest->stage->packs[p].level == level)
            lower_pack(lowering, cursor, &nest->buffers.packs[p]);
}

static void lower_root(Lowering *lowering, const Nest *nest) {
    Share share;
    int blocks = lower_open_share(lowering, nest, &share);
    lower_nest(lowering, nest, share);
    while (blocks-- > 0)
        ir_end(lowering->ir);
}

static bool is_parallel(const Nest *nest) {
    return stage_first_loop(nest->stage, LOOP_SERIAL) > 0;
}

static void add_requirements(const LoopTree *tree, IrSignature *signature) {
    g_autoptr(GArray) conditions = te_conditions(tree->program);
    Size *requirements = ARENA_NEW(tree->arena, Size, conditions->len);
    for (guint c = 0; c < conditions->len; c++)
        requirements[c] = g_array_index(conditions, TeCondition, c).slack;
    signature->requirements = requirements;
    signature->requirement_count = (int)conditions->len;
}

static Lowering begin_function(LoopTree *tree, const Target *target, bool is_prepare) {
    int arguments[TE_MAX_TENSORS];
    IrSignature signature = {.is_prepare = is_prepare,
                             .storages = tree->storages,
                             .storage_count = tree->storage_count,
                             .prepared_argument = te_arguments(tree->program, arguments),
                             .info = &tree->info};
    if (!is_prepare)
        add_requirements(tree, &signature);
    Lowering lowering = {.tree = tree,
                         .target = target,
                         .symbols = &tree->symbols,
                         .ir = ir_builder_new(tree->arena, signature),
                         .matrix_owner = IR_NONE};

    for (int n = 0; n < tree->nest_count && lowering.matrix_owner == IR_NONE; n++) {
        if (tree->nests[n]->region.in_prepare != is_prepare ||
            nest_matrix_kind(tree->nests[n], target) == DOT_KIND_COUNT)
            continue;
        lowering.matrix_owner = ir_variable(lowering.ir, DTYPE_I64, 1);
        ir_write(lowering.ir, lowering.matrix_owner, ir_index(lowering.ir, -1));
    }
    return lowering;
}

/* Matrix registers that stay in use are saved and restored at each of the thread's context switches. */
static const IrFunction *end_function(const Lowering *lowering) {
    if (lowering->matrix_owner != IR_NONE)
        ir_matrix_release(lowering->ir);
    return ir_builder_finish(lowering->ir);
}

const IrFunction *lower_kernel(LoopTree *tree, const Target *target) {
    Lowering lowering = begin_function(tree, target, false);
    const Nest *previous = NULL;
    for (int n = 0; n < tree->nest_count; n++) {
        const Nest *nest = tree->nests[n];
        if (nest->region.parent || nest->region.in_prepare)
            continue;
        if (previous && (is_parallel(previous) || is_parallel(nest)))
            ir_barrier(lowering.ir);
        lower_root(&lowering, nest);
        previous = nest;
    }
    return end_function(&lowering);
}

const IrFunction *lower_prepare(LoopTree *tree, const Target *target) {
    Lowering lowering = begin_function(tree, target, true);
    for (int n = 0; n < tree->nest_count; n++) {
        const Nest *nest = tree->nests[n];
        if (!nest->region.parent && nest->region.in_prepare)
            lower_root(&lowering, nest);
    }
    for (int n = 0; n < tree->nest_count; n++) {
        const Nest *nest = tree->nests[n];
        Cursor cursor = cursor_start(nest);
        for (int p = 0; p < nest->stage->pack_count; p++)
            if (nest->stage->packs[p].level == PACK_IN_PREPARE)
                lower_pack(&lowering, &cursor, &nest->buffers.packs[p]);
    }
    return end_function(&lowering);
}
