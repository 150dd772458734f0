/* From a .npy file, or a text file of numbers as MNN has them, to the values of an input. */
#pragma once

#include "onnx/model_info.h"
#include "tensor/tensor.h"

/* Reads the whole file, and fails if it holds a NaN. A text file has the shape that an input.json beside it
 * gives, or else that of the input. */
MUST_USE tn_status sample_tensor_shape(const char *path, const ModelTensorInfo *input, Shape *shape,
                                       Error *err);

MUST_USE tn_status sample_tensor_read(const char *path, const Tensor *input, Error *err);
