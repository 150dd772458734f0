/* Sizes to tune for when the user names none. They follow from what a dimension looks like: a batch, the side
 * of a picture, a length, or the length of a cache. */
#pragma once

#include "graph/call_graph.h"

/* The sets go from small to large. */
enum { USUAL_SET_COUNT = 5, USUAL_MIDDLE_SET = 2 };

/* Where a model has its symbols. */
typedef struct {
    const TeTensor *inputs;
    int input_count;
    bool leads_with_batch;   /* whether an input's first dimension is one, unless its name says otherwise */
    const GArray *outputs;   /* of Size: the outputs' dimensions; may be null */
    const GArray *convolved; /* of Size: those of the results of convolutions; may be null */
} SymbolUses;

/* USUAL_SET_COUNT sets, which may not meet the conditions yet. */
TypicalSizes *usual_sizes_guess(Arena *arena, const OpenSizes *open, const SymbolUses *uses);

/* Moves the values to nearby ones that meet the ranges and the conditions, but for those whose bit is set in
 * `kept`. False if it finds none. */
bool usual_sizes_fit(const OpenSizes *open, uint32_t kept, int64_t values[]);
