/* How a nest goes through a cold input, whose first dimension is long: a block of rows at a time.
 *
 * Memory is twice as fast when it is asked for lines in the order of their addresses. So while the loops read
 * one block in any order, the kernel prefetches a later one in that order. */
#pragma once

#include "schedule/loops/loop_tree.h"

typedef struct {
    int level;         /* the loops from this position on read one block */
    int64_t rows, run; /* its rows, and the elements of each that it has, which lie together */
    bool is_dense;     /* it has whole rows */
} ColdBlock;

/* The largest block that stays in the first levels of cache. False if the access is to no cold input, or goes
 * through it in another way. */
bool nest_cold_block(const LoopTree *tree, const Nest *nest, const NestAccess *access, ColdBlock *block);
