/* Greedy by size: the largest block goes first, and each takes the lowest gap among the blocks already placed
 * that it meets. On networks this is at or near the peak. It is quadratic in the blocks that are alive
 * together, so where those are thousands, one sweep through time hands freed places on instead. */
#include "plan/packing.h"

#include "base/integer.h"
#include "runtime/kernel.h"

#include <glib.h>

/* The sum of all lifetimes at which packing by size takes about a second. */
enum { MAX_BLOCK_STEPS = 1 << 21 };

/* The placed blocks, so that finding a block's neighbours does not mean looking at all of them. */
typedef struct {
    GSList *starting, *continuing;
} BlocksAtStep;

static size_t room_for(const MemoryBlock *block) {
    return (size_t)round_up((int64_t)block->bytes, TUNED_ALIGNMENT_BYTES);
}

static int larger_first(const void *left, const void *right) {
    const MemoryBlock *a = *(MemoryBlock *const *)left, *b = *(MemoryBlock *const *)right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1) : a->first - b->first;
}

static int lower_first(const void *left, const void *right) {
    const MemoryBlock *a = *(MemoryBlock *const *)left, *b = *(MemoryBlock *const *)right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static void add_all(GPtrArray *array, const GSList *list) {
    for (; list; list = list->next)
        g_ptr_array_add(array, list->data);
}

static void place(MemoryBlock *block, BlocksAtStep steps[]) {
    g_autoptr(GPtrArray) neighbours = g_ptr_array_new();
    add_all(neighbours, steps[block->first].continuing);
    for (int s = block->first; s <= block->last; s++) {
        add_all(neighbours, steps[s].starting);
        GSList **list = s == block->first ? &steps[s].starting : &steps[s].continuing;
        *list = g_slist_prepend(*list, block);
    }
    g_ptr_array_sort(neighbours, lower_first);
    for (guint n = 0; n < neighbours->len; n++) {
        const MemoryBlock *neighbour = neighbours->pdata[n];
        if (neighbour->offset >= block->offset + room_for(block))
            break;
        block->offset = MAX(block->offset, neighbour->offset + room_for(neighbour));
    }
}

static size_t pack_by_size(GPtrArray *order, int steps) {
    g_ptr_array_sort(order, larger_first); /* stable */
    g_autofree BlocksAtStep *placed = g_new0(BlocksAtStep, steps);
    size_t total = 0;
    for (guint b = 0; b < order->len; b++) {
        MemoryBlock *block = order->pdata[b];
        place(block, placed);
        total = MAX(total, block->offset + room_for(block));
    }
    for (int s = 0; s < steps; s++) {
        g_slist_free(placed[s].starting);
        g_slist_free(placed[s].continuing);
    }
    return total;
}

typedef struct {
    size_t room, offset;
} PackedSlot;

static int smaller_slot_first(const void *left, const void *right) {
    const PackedSlot *a = left, *b = right;
    if (a->room != b->room)
        return a->room < b->room ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static int earlier_first(const void *left, const void *right) {
    return (*(MemoryBlock *const *)left)->first - (*(MemoryBlock *const *)right)->first;
}

/* Each block takes the smallest free slot that holds it, or else a new one. */
static size_t pack_by_time(GPtrArray *order, int steps) {
    g_ptr_array_sort(order, earlier_first);
    g_autofree PackedSlot *slots = g_new(PackedSlot, order->len);
    g_autofree GSList **ending = g_new0(GSList *, steps);
    g_autoptr(GTree) free_slots = g_tree_new(smaller_slot_first);
    size_t total = 0;
    guint next = 0;
    for (int step = 0; step < steps; step++) {
        for (; next < order->len && ((MemoryBlock *)order->pdata[next])->first == step; next++) {
            MemoryBlock *block = order->pdata[next];
            GTreeNode *fit = g_tree_lower_bound(free_slots, &(PackedSlot){room_for(block), 0});
            PackedSlot *slot = &slots[next];
            *slot = fit ? *(PackedSlot *)g_tree_node_key(fit) : (PackedSlot){room_for(block), total};
            if (fit)
                g_tree_remove(free_slots, slot);
            block->offset = slot->offset;
            total = MAX(total, slot->offset + slot->room);
            ending[block->last] = g_slist_prepend(ending[block->last], slot);
        }
        for (const GSList *ended = ending[step]; ended; ended = ended->next)
            g_tree_insert(free_slots, ended->data, NULL);
        g_slist_free(ending[step]);
    }
    return total;
}

size_t blocks_pack(MemoryBlock blocks[], int count, int steps) {
    g_autoptr(GPtrArray) order = g_ptr_array_new();
    int64_t block_steps = 0;
    for (int b = 0; b < count; b++) {
        blocks[b].offset = 0;
        if (blocks[b].bytes == 0)
            continue;
        g_ptr_array_add(order, &blocks[b]);
        block_steps += blocks[b].last - blocks[b].first + 1;
    }
    return block_steps > MAX_BLOCK_STEPS ? pack_by_time(order, steps) : pack_by_size(order, steps);
}

size_t blocks_peak(const MemoryBlock blocks[], int count, int steps) {
    g_autofree int64_t *change = g_new0(int64_t, steps + 1);
    for (int b = 0; b < count; b++) {
        change[blocks[b].first] += (int64_t)blocks[b].bytes;
        change[blocks[b].last + 1] -= (int64_t)blocks[b].bytes;
    }
    int64_t alive = 0, peak = 0;
    for (int s = 0; s < steps; s++) {
        alive += change[s];
        peak = MAX(peak, alive);
    }
    return (size_t)peak;
}
