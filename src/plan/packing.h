/* Places blocks of memory so that those that are alive together do not overlap. */
#pragma once

#include <stddef.h>

typedef struct {
    size_t bytes;    /* 0 takes no room */
    int first, last; /* the steps at which it is alive, both included */
    size_t offset;   /* the result: a multiple of the kernels' alignment */
} MemoryBlock;

/* Returns the size of the whole, which is aligned too. */
size_t blocks_pack(MemoryBlock blocks[], int count, int steps);

/* The most bytes that are alive at one step: no packing is smaller. */
size_t blocks_peak(const MemoryBlock blocks[], int count, int steps);
