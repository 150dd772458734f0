/* Transposition of dense arrays, quick enough for a model's weights. */
#pragma once

#include "tensor/tensor.h"

/* Writes `source` to `destination` with its dimension order[N] as dimension N. */
void tensor_permute(const Tensor *source, const int order[], void *destination);
