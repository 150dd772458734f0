/* Shares out the blocks of a plan (TUNED_IN_BLOCK) among the buffers whose sizes only a run can tell. Private
 * to this folder. */
#pragma once

#include "plan/layout.h"

/* Sets blocks[N] for each of `tenants` that `is_dynamic`, counting from `first_block`. Tenants that are alive
 * together get different blocks, and those of like size at the steps' `values` share one. Returns the number
 * of the first block that is left. */
int blocks_share(const LayoutBlock tenants[], const bool is_dynamic[], int count, int moments,
                 const int64_t values[], int first_block, int blocks[]);
