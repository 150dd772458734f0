/* A block grows to the largest of its tenants, so a tenant takes a free block whose size is of its own order
 * of magnitude, or else the nearest one. */
#include "plan/blocks.h"

enum { SIZE_CLASS_COUNT = 65 };

static int size_class(int64_t bytes) {
    return (int)g_bit_storage((gulong)MAX(bytes, 1));
}

/* The block that was freed last is the likeliest to be in the cache. -1 if none is free. */
static int take_block(GSList *free_blocks[], int *own_class) {
    for (int distance = 0; distance < SIZE_CLASS_COUNT; distance++) {
        for (int sign = 1; sign >= -1; sign -= 2) {
            int other = *own_class + sign * distance;
            if (other < 0 || other >= SIZE_CLASS_COUNT || !free_blocks[other])
                continue;
            int block = GPOINTER_TO_INT(free_blocks[other]->data);
            free_blocks[other] = g_slist_delete_link(free_blocks[other], free_blocks[other]);
            *own_class = MAX(*own_class, other);
            return block;
        }
    }
    return -1;
}

int blocks_share(const LayoutBlock tenants[], const bool is_dynamic[], int count, int moments,
                 const int64_t values[], int first_block, int blocks[]) {
    g_autofree GSList **starting = g_new0(GSList *, moments), **ending = g_new0(GSList *, moments);
    g_autofree int *classes = g_new0(int, count + 1);
    for (int t = 0; t < count; t++) {
        if (!is_dynamic[t])
            continue;
        starting[tenants[t].first] = g_slist_prepend(starting[tenants[t].first], GINT_TO_POINTER(t));
        ending[tenants[t].last] = g_slist_prepend(ending[tenants[t].last], GINT_TO_POINTER(t));
        classes[t] = size_class(values[tenants[t].bytes]);
    }

    GSList *free_blocks[SIZE_CLASS_COUNT] = {0};
    for (int m = 0; m < moments; m++) {
        for (const GSList *link = starting[m]; link; link = link->next) {
            int t = GPOINTER_TO_INT(link->data), block = take_block(free_blocks, &classes[t]);
            blocks[t] = block >= 0 ? block : first_block++;
        }
        for (const GSList *link = ending[m]; link; link = link->next) {
            int t = GPOINTER_TO_INT(link->data);
            free_blocks[classes[t]] = g_slist_prepend(free_blocks[classes[t]], GINT_TO_POINTER(blocks[t]));
        }
        g_slist_free(starting[m]);
        g_slist_free(ending[m]);
    }

    for (int c = 0; c < SIZE_CLASS_COUNT; c++)
        g_slist_free(free_blocks[c]);
    return first_block;
}
