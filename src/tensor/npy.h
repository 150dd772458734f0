/* NumPy's file format. */
#pragma once

#include "tensor/tensor.h"

bool npy_has_magic(const char *bytes, size_t size);
MUST_USE tn_status npy_decode(Arena *arena, const char *bytes, size_t size, Tensor *tensor, Error *err);
