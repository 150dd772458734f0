/* How much an error in each column of a layer's weights matters, as far as the graph tells without data. */
#pragma once

#include "quantize/blocks/source.h"

/* For the layer that reads the tensor `data`. Gives values from 0 to 1 in the source's arena, with zeros up
 * to a whole block of any size; or null if nothing is known. */
MUST_USE tn_status importance_of_columns(const SourceModel *source, const SourceGraph *graph,
                                         const char *data, int64_t columns, float **importance, Error *err);
