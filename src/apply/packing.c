/* Greedy by size: the largest block goes first, and each takes the lowest gap among the blocks already placed
 * that it meets. On networks this is at or near the peak. */
#include "apply/packing.h"

#include "base/integer.h"
#include "runtime/kernel.h"

#include <glib.h>

/* The placed blocks, so that finding a block's neighbours does not mean looking at all of them. */
typedef struct {
    GSList *starting, *continuing;
} Step;

static size_t room_for(const Block *block) {
    return (size_t)round_up((int64_t)block->bytes, TUNED_ALIGNMENT_BYTES);
}

static int larger_first(const void *left, const void *right) {
    const Block *a = *(Block *const *)left, *b = *(Block *const *)right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1) : a->first - b->first;
}

static int lower_first(const void *left, const void *right) {
    const Block *a = *(Block *const *)left, *b = *(Block *const *)right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static void add_all(GPtrArray *array, const GSList *list) {
    for (; list; list = list->next)
        g_ptr_array_add(array, list->data);
}

static void place(Block *block, Step steps[]) {
    g_autoptr(GPtrArray) neighbours = g_ptr_array_new();
    add_all(neighbours, steps[block->first].continuing);
    for (int s = block->first; s <= block->last; s++) {
        add_all(neighbours, steps[s].starting);
        GSList **list = s == block->first ? &steps[s].starting : &steps[s].continuing;
        *list = g_slist_prepend(*list, block);
    }
    g_ptr_array_sort(neighbours, lower_first);
    for (guint n = 0; n < neighbours->len; n++) {
        const Block *neighbour = neighbours->pdata[n];
        if (neighbour->offset >= block->offset + room_for(block))
            break;
        block->offset = MAX(block->offset, neighbour->offset + room_for(neighbour));
    }
}

size_t blocks_pack(Block blocks[], int count, int steps) {
    g_autoptr(GPtrArray) order = g_ptr_array_new();
    for (int b = 0; b < count; b++) {
        blocks[b].offset = 0;
        if (blocks[b].bytes > 0)
            g_ptr_array_add(order, &blocks[b]);
    }
    g_ptr_array_sort(order, larger_first); /* stable */
    g_autofree Step *placed = g_new0(Step, steps);
    size_t total = 0;
    for (guint b = 0; b < order->len; b++) {
        Block *block = order->pdata[b];
        place(block, placed);
        total = MAX(total, block->offset + room_for(block));
    }
    for (int s = 0; s < steps; s++) {
        g_slist_free(placed[s].starting);
        g_slist_free(placed[s].continuing);
    }
    return total;
}

size_t blocks_peak(const Block blocks[], int count, int steps) {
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
