/* In a model, a kernel finds its inputs in the caches of the cores that wrote them, and other cores go on to
 * read its outputs. A kernel that is merely called again would pay for neither. */
#pragma once

#include "measure/bundle/bundle.h"

/* Every thread calls this between two calls, and then waits at a barrier. It plays a neighbour that gives
 * each thread one stretch of every tensor, as a split by rows does. No value changes. */
void hand_over(const Bundle *bundle, char *const buffers[], size_t cache_bytes, int thread, int nthreads);
