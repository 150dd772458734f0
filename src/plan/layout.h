/* Places blocks of memory whose sizes are steps, so that those that are alive together overlap at no size.
 * Private to this folder. */
#pragma once

#include "graph/call_graph.h"
#include "plan/packing.h"
#include "plan/size_program.h"

typedef struct {
    int bytes;       /* a step */
    int first, last; /* the calls at which it is alive, both included */
    int offset;      /* the result: a step whose value is a multiple of the kernels' alignment */
} LayoutBlock;

/* Returns the step for the size of the whole, which is aligned too. `open` is null if all sizes are numbers.
 */
int layout_place(SizeProgram *program, const OpenSizes *open, LayoutBlock blocks[], int count, int calls);

/* The most bytes that are alive at one call, when the steps have these values. */
size_t layout_peak(const LayoutBlock blocks[], int count, int calls, const int64_t values[]);
