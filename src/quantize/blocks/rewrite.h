/* The model with MatMulNBits and GatherBlockQuantized in place of its layers, and without what only those
 * read. The source's messages are never changed. */
#pragma once

#include "quantize/blocks/layers.h"
#include "quantize/blocks/output.h"

/* What became of a SharedWeights. */
typedef struct {
    void *codes, *scales;
} PackedWeights;

/* `packed` goes by the index of the weights. `model` lives in `arena`, and borrows from all the rest. */
MUST_USE tn_status rewrite_model(Arena *arena, const SourceModel *source, const BlockLayers *found,
                                 const PackedWeights packed[], const BlockFormat *format, LooseModel *model,
                                 Error *err);
