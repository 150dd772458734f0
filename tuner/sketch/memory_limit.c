/* Keeps a schedule's buffers in proportion to the task's arguments. Attention's scores, computed whole, grow
 * with the square of the length; at the sizes that are timed, that may even be the fastest way. So speed
 * cannot be left to decide.
 *
 * A step of a decoder is the exception. Its few queries give threads too little to share, so they share the
 * keys, and need all the scores at once. A kernel runs such a schedule only at small sizes. */
#include "te/symbols.h"
#include "tuner/sketch/space.h"

enum {
    MAX_GROWTH = 8,              /* over the arguments; Winograd's transforms need about half of that */
    MIN_LIMITED_BYTES = 1 << 24, /* less than this troubles nobody */
    MAX_SAMPLES = 400,
    FEW_ROWS = 4,
    MAX_COPY_GROWTH = 12, /* of the packed weights and a thread's buffers, over the arguments */
    HARMLESS_COPY_BYTES = 4000000,
    MAX_WIDENED_WEIGHTS = 1 << 18,
};

static Size scratch_bytes(const Space *space, const LoopTree *tree) {
    return size_add(tree->info.shared_scratch_bytes,
                    size_times(tree->info.thread_scratch_bytes, space->threads));
}

/* The highest power of the symbol with which an argument grows, and at least 1. */
static int degree_of_arguments(const TeProgram *task, const SizeSymbol *symbol) {
    int degree = 1;
    for (const TeTensor *tensor = task->tensors; tensor < task->tensors + task->count; tensor++) {
        int own = 0;
        for (int d = 0; te_is_argument(tensor) && d < tensor->shape.rank; d++)
            own += size_degree(tensor->shape.dims[d], symbol);
        degree = MAX(degree, own);
    }
    return degree;
}

/* The largest typical value among the symbols with which the buffers outgrow the arguments; -1 for none. */
static int64_t largest_outgrown(const TeProgram *task, const TeSymbols *symbols, Size bytes) {
    int64_t largest = -1;
    for (int s = 0; !size_is_fixed(bytes) && s < symbols->count; s++) {
        const SizeSymbol *symbol = size_as_symbol(symbols->items[s]);
        if (size_degree(bytes, symbol) > degree_of_arguments(task, symbol))
            largest = MAX(largest, size_typical(symbols->items[s]));
    }
    return largest;
}

bool loop_tree_needs_few_rows(const TeProgram *task, const LoopTree *tree) {
    TeSymbols symbols = te_symbols(task);
    int64_t largest = largest_outgrown(
        task, &symbols, size_add(tree->info.shared_scratch_bytes, tree->info.thread_scratch_bytes));
    return largest >= 0 && largest <= FEW_ROWS;
}

static bool is_within(const Space *space, const LoopTree *tree, double max_bytes) {
    Size bytes = scratch_bytes(space, tree);
    bool may_outgrow = space->serves_own_sizes && space->threads > 1;
    return largest_outgrown(space->task, &space->symbols, bytes) <= (may_outgrow ? FEW_ROWS : -1) &&
           (double)size_typical(bytes) <= max_bytes;
}

/* Weights that are read in place are widened only a block at a time. */
static bool keeps_weights_narrow(const LoopTree *tree) {
    for (int t = 0; t < tree->program->count; t++) {
        const TeTensor *tensor = &tree->program->tensors[t];
        int storage = tree->tensors[t].storage;
        if (tensor->kind == TE_STAGE && !tensor->is_output && storage >= 0 &&
            size_typical(tree->storages[storage].elements) > MAX_WIDENED_WEIGHTS &&
            te_loads_only_in_place(tree->program, tensor->body) && tensor->reduce_count == 0 &&
            !te_is_open(tensor))
            return false;
    }
    return true;
}

bool space_allows_memory(const Space *space, const LoopTree *tree) {
    if (space->task != tree->program && !keeps_weights_narrow(tree))
        return false;
    return space->max_scratch_bytes == 0 || is_within(space, tree, space->max_scratch_bytes);
}

/* There is a limit only if some schedule is found to meet it. */
void space_limit_memory(Space *space) {
    double max_bytes = MAX(MAX_GROWTH * te_argument_bytes(space->task), MIN_LIMITED_BYTES);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    Space trial = *space;
    trial.random = random;
    for (int sample = 0; sample < MAX_SAMPLES && space->max_scratch_bytes == 0; sample++) {
        g_autoptr(Arena) arena = arena_new();
        const LoopTree *tree = space_sample(&trial, arena, 0);
        if (tree && is_within(space, tree, max_bytes))
            space->max_scratch_bytes = max_bytes;
    }
}

bool loop_tree_wastes_memory(const LoopTree *tree) {
    double bytes = (double)tree->info.prepared_bytes + (double)size_typical(tree->info.thread_scratch_bytes);
    return bytes > HARMLESS_COPY_BYTES + MAX_COPY_GROWTH * te_argument_bytes(tree->program);
}
