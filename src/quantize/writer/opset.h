/* Brings an older model's nodes up to opset 13, for a scale for each channel. */
#pragma once

#include "quantize/writer/writer.h"

enum { PER_CHANNEL_OPSET = 13 };

/* Fails if the model has what cannot be brought up. Adds to the network's `results` what opset_copy needs. */
MUST_USE tn_status opset_prepare(Network *network, const char *path, const Bindings *bindings, Error *err);

/* Appends what means the same as `node` in opset 13, or in the model's own if that is later. Returns the node
 * that stands for it. */
Onnx__Node *opset_copy(OnnxWriter *writer, const Onnx__Node *node);
