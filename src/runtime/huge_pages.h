/* Weights arrive as a file's small pages, and a run reads them faster from huge ones. */
#pragma once

#include "pool.h"

#include <stddef.h>

enum { TUNED_HUGE_PAGE_BYTES = 2 << 20 };

/* Replaces the whole huge pages within this read-only memory by copies, at the same addresses. Other threads
 * may go on reading it. What cannot be moved stays as it is. */
void tuned_move_to_huge_pages(const unsigned char *start, size_t bytes);
