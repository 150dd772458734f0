/* Tells a model that the quantiser wrote from a user's own, also one that another tool has quantised. */
#pragma once

#include "base/destination.h"

extern const FileKind QUANTIZED_MODEL_FILE;

/* Its external data, which starts with this text. No tensor lies there. */
extern const FileKind QUANTIZED_DATA_FILE;
#define QUANTIZED_DATA_START "Weights of an ONNX model, written by tuned quantize.\n"
