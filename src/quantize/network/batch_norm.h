/* Batch norm folding, in the ONNX file that the quantiser writes. */
#pragma once

#include "quantize/network/network.h"

/* If a batch norm with stored parameters alone reads a convolution, moves it into the layer's weights and
 * bias, and sets `layer->norm`. Its parameters would be a tenth of a small network's file. */
MUST_USE tn_status batch_norm_fold(Network *network, QuantLayer *layer, Error *err);
