/* Blocks are packed at one set of sizes, and only their order is kept: at any sizes, a block starts where the
 * highest of its neighbours below ends. Such an order wastes memory at sizes whose proportions differ much,
 * as when a decoder reads a prompt and then single tokens. So further orders are packed at the sizes that
 * fare worst, and the steps choose the one that needs least. */
#include "plan/layout.h"

#include "plan/planner.h"
#include "runtime/kernel.h"

enum {
    MAX_PACKINGS = 8, /* that are tried; each that is kept adds a few steps for each block */
    LEVEL_COUNT = 4,  /* the values at which a symbol is probed */
    MAX_PROBES = 256, /* all combinations of four symbols; more symbols get random ones */
};

static const double GOOD_ENOUGH = 1.15; /* the size of the whole over that of the live blocks */
static const double MIN_GAIN = 1.05;    /* for which another order is kept */

typedef struct {
    Arena *arena;
    SizeProgram *program;
    LayoutBlock *blocks;
    int count, calls;
    int *rooms; /* by block: a step for its bytes, rounded up to the alignment */
    int total;  /* a step, or -1 before the first order */
} Layout;

static MemoryBlock *blocks_at(const LayoutBlock blocks[], int count, const int64_t values[]) {
    MemoryBlock *sized = g_new(MemoryBlock, count + 1);
    for (int b = 0; b < count; b++)
        sized[b] = (MemoryBlock){(size_t)CLAMP(values[blocks[b].bytes], 0, PLAN_MAX_REGION_BYTES),
                                 blocks[b].first, blocks[b].last, 0};
    return sized;
}

size_t layout_peak(const LayoutBlock blocks[], int count, int calls, const int64_t values[]) {
    g_autofree MemoryBlock *sized = blocks_at(blocks, count, values);
    return blocks_peak(sized, count, calls);
}

static int place_fixed(SizeProgram *program, LayoutBlock blocks[], int count, int calls) {
    g_autofree int64_t *values = size_program_values_at(program, NULL);
    g_autofree MemoryBlock *sized = blocks_at(blocks, count, values);
    size_t total = blocks_pack(sized, count, calls);
    for (int b = 0; b < count; b++)
        blocks[b].offset = size_program_number(program, (int64_t)sized[b].offset);
    return size_program_number(program, (int64_t)total);
}

/* A block that is empty only at these values still gets a place in the order. */
static MemoryBlock *pack_at(const Layout *layout, const int64_t values[], size_t *total) {
    MemoryBlock *packed = blocks_at(layout->blocks, layout->count, values);
    for (int b = 0; b < layout->count; b++)
        if (packed[b].bytes == 0 && !size_program_is_number(layout->program, layout->rooms[b], &(int64_t){0}))
            packed[b].bytes = 1;
    *total = blocks_pack(packed, layout->count, layout->calls);
    return packed;
}

static int compare_offsets(const void *left, const void *right) {
    const MemoryBlock *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static int lower_first(const void *left, const void *right) {
    return compare_offsets(*(MemoryBlock *const *)left, *(MemoryBlock *const *)right);
}

static void add_neighbours(GSList *below[], const MemoryBlock packed[], GTreeNode *lower, GTreeNode *upper) {
    if (!lower || !upper)
        return;
    GSList **list = &below[(const MemoryBlock *)g_tree_node_key(upper) - packed];
    *list = g_slist_prepend(*list, g_tree_node_key(lower));
}

/* By block, a list of blocks below it. A block is tied only to the two that are next to it when it comes
 * alive. That is enough: any two that are alive together are then joined by a chain. */
static GSList **find_neighbours(const Layout *layout, MemoryBlock packed[]) {
    GSList **below = g_new0(GSList *, layout->count);
    g_autofree GSList **starting = g_new0(GSList *, layout->calls),
                      **ending = g_new0(GSList *, layout->calls);
    for (MemoryBlock *block = packed; block < packed + layout->count; block++) {
        if (block->bytes == 0)
            continue;
        starting[block->first] = g_slist_prepend(starting[block->first], block);
        ending[block->last] = g_slist_prepend(ending[block->last], block);
    }

    g_autoptr(GTree) alive = g_tree_new(compare_offsets);
    for (int c = 0; c < layout->calls; c++) {
        for (const GSList *link = starting[c]; link; link = link->next) {
            GTreeNode *node = g_tree_insert_node(alive, link->data, NULL);
            add_neighbours(below, packed, g_tree_node_previous(node), node);
            add_neighbours(below, packed, node, g_tree_node_next(node));
        }
        for (const GSList *link = ending[c]; link; link = link->next)
            g_tree_remove(alive, link->data);
        g_slist_free(starting[c]);
        g_slist_free(ending[c]);
    }
    return below;
}

static int compare_steps(const void *left, const void *right) {
    return *(const int *)left - *(const int *)right;
}

/* 0 for none. Equal sets give the same step, so that a model's repeated layers share theirs. */
static int highest_of(SizeProgram *program, GArray *ends) {
    g_array_sort(ends, compare_steps);
    const int *steps = (const int *)ends->data;
    int highest = ends->len ? steps[0] : size_program_number(program, 0);
    for (guint e = 1; e < ends->len; e++)
        if (steps[e] != steps[e - 1])
            highest = size_program_apply(program, TUNED_STEP_MAXIMUM, highest, steps[e]);
    return highest;
}

/* Fills `offsets` with steps that keep the order of a packing. Returns the step for the size of the whole. */
static int follow_order(const Layout *layout, MemoryBlock packed[], int offsets[]) {
    g_autofree GSList **below = find_neighbours(layout, packed);
    g_autoptr(GPtrArray) order = g_ptr_array_new();
    for (int b = 0; b < layout->count; b++)
        g_ptr_array_add(order, &packed[b]);
    g_ptr_array_sort(order, lower_first);

    g_autoptr(GArray) ends = g_array_new(false, true, sizeof(int));
    g_array_set_size(ends, (guint)layout->count);
    for (int n = 0; n < layout->count; n++) {
        ptrdiff_t b = (MemoryBlock *)order->pdata[n] - packed;
        g_autoptr(GArray) lower_ends = g_array_new(false, false, sizeof(int));
        for (const GSList *link = below[b]; link; link = link->next)
            g_array_append_val(lower_ends, g_array_index(ends, int, (MemoryBlock *)link->data - packed));
        g_slist_free(below[b]);
        offsets[b] = highest_of(layout->program, lower_ends);
        g_array_index(ends, int, b) =
            size_program_apply(layout->program, TUNED_STEP_SUM, offsets[b], layout->rooms[b]);
    }
    return highest_of(layout->program, ends);
}

/* The blocks take the new order at the sizes where it needs less than they have. */
static void add_order(Layout *layout, MemoryBlock packed[]) {
    SizeProgram *program = layout->program;
    int *offsets = ARENA_NEW(layout->arena, int, layout->count),
        total = follow_order(layout, packed, offsets);
    if (layout->total < 0) {
        for (int b = 0; b < layout->count; b++)
            layout->blocks[b].offset = offsets[b];
        layout->total = total;
        return;
    }

    int gain = size_program_apply_number(program, TUNED_STEP_MAXIMUM,
                                         size_program_subtract(program, layout->total, total), 0);
    int is_better = size_program_apply_number(program, TUNED_STEP_MINIMUM, gain, 1);
    for (int b = 0; b < layout->count; b++) {
        int *offset = &layout->blocks[b].offset;
        if (*offset != offsets[b])
            *offset =
                size_program_apply(program, TUNED_STEP_SUM, *offset,
                                   size_program_apply(program, TUNED_STEP_PRODUCT, is_better,
                                                      size_program_subtract(program, offsets[b], *offset)));
    }
    layout->total = size_program_apply(program, TUNED_STEP_MINIMUM, layout->total, total);
}

static int64_t value_at_level(const SizeSymbol *symbol, int level) {
    const int64_t levels[LEVEL_COUNT] = {1, MAX(symbol->typical / 4, 1), symbol->typical,
                                         16 * symbol->typical};
    return CLAMP(levels[level], symbol->min, symbol->max);
}

/* Sets of values for the symbols: the typical ones, and others far from them. */
static GPtrArray *list_probes(Arena *arena, const OpenSizes *open) {
    GPtrArray *probes = g_ptr_array_new();
    for (int t = 0; t < open->typical_count; t++)
        g_ptr_array_add(probes, (void *)open->typical[t].values);

    int combinations = 1;
    for (int s = 0; s < open->symbol_count && combinations <= MAX_PROBES; s++)
        combinations *= LEVEL_COUNT;
    g_autoptr(GRand) random = g_rand_new_with_seed(0);
    for (int p = 0; p < MIN(combinations, MAX_PROBES); p++) {
        int64_t *values = ARENA_NEW(arena, int64_t, open->symbol_count + open->dynamic_count);
        for (int s = 0, digits = p; s < open->symbol_count; s++, digits /= LEVEL_COUNT)
            values[s] = value_at_level(size_as_symbol(open->symbols[s]),
                                       combinations <= MAX_PROBES ? digits % LEVEL_COUNT
                                                                  : g_rand_int_range(random, 0, LEVEL_COUNT));
        g_ptr_array_add(probes, values);
    }
    return probes;
}

/* The size of the whole over that of the live blocks; 0 at values that no run can have. */
static double waste_at(const Layout *layout, const int64_t symbols[]) {
    g_autofree int64_t *values = size_program_values_at(layout->program, symbols);
    g_autofree MemoryBlock *sized = blocks_at(layout->blocks, layout->count, values);
    for (int b = 0; b < layout->count; b++) {
        if ((int64_t)sized[b].bytes != values[layout->blocks[b].bytes])
            return 0;
        sized[b].bytes = (size_t)values[layout->rooms[b]];
    }
    return (double)values[layout->total] / (double)(blocks_peak(sized, layout->count, layout->calls) + 1);
}

/* Removes and returns the probe at which the most is wasted; null if all are good enough. */
static const int64_t *take_worst_probe(const Layout *layout, GPtrArray *probes) {
    double most = GOOD_ENOUGH;
    int worst = -1;
    for (guint p = 0; p < probes->len; p++) {
        double waste = waste_at(layout, probes->pdata[p]);
        worst = waste > most ? (int)p : worst;
        most = MAX(most, waste);
    }
    return worst < 0 ? NULL : g_ptr_array_steal_index(probes, (guint)worst);
}

int layout_place(SizeProgram *program, const OpenSizes *open, LayoutBlock blocks[], int count, int calls) {
    if (!open)
        return place_fixed(program, blocks, count, calls);

    g_autoptr(Arena) arena = arena_new();
    Layout layout = {arena, program, blocks, count, calls, ARENA_NEW(arena, int, count), -1};
    for (int b = 0; b < count; b++) {
        int padded =
            size_program_apply_number(program, TUNED_STEP_SUM, blocks[b].bytes, TUNED_ALIGNMENT_BYTES - 1);
        int lines = size_program_apply_number(program, TUNED_STEP_QUOTIENT, padded, TUNED_ALIGNMENT_BYTES);
        layout.rooms[b] =
            size_program_apply_number(program, TUNED_STEP_PRODUCT, lines, TUNED_ALIGNMENT_BYTES);
    }

    g_autoptr(GPtrArray) probes = list_probes(arena, open);
    const int64_t *probe = open_sizes_usual(open);
    for (int tried = 0; probe && tried < MAX_PACKINGS; tried++, probe = take_worst_probe(&layout, probes)) {
        size_t total;
        g_autofree int64_t *values = size_program_values_at(program, probe);
        g_autofree MemoryBlock *packed = pack_at(&layout, values, &total);
        if (layout.total < 0 || MIN_GAIN * (double)total < (double)values[layout.total])
            add_order(&layout, packed);
    }
    return layout.total;
}
