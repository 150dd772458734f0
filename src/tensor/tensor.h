/* A dense, row-major tensor with its values, and the files that hold one. */
#pragma once

#include "base/shape.h"

typedef struct {
    DType type;
    Shape shape;
    void *data;
} Tensor;

/* Reads a .npy or an ONNX .pb file. The data lives in `arena`. */
MUST_USE tn_status tensor_read(Arena *arena, const char *path, Tensor *tensor, Error *err);

/* Writes a .npy file, whole or not at all. NumPy has no bf16, so that is written as f32. */
MUST_USE tn_status tensor_write_npy(const char *path, const Tensor *tensor, Error *err);
