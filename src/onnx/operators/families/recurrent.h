/* What an LSTM with quantised weights shares with the standard one. */
#pragma once

#include "onnx/operators/families/quantisation.h"

/* Multiplies along the last dimension of `x`. It and its product are f32, and the weights are [feature, row].
 */
typedef tn_status QuantisedProduct(Op *op, Node *x, ScaledMatrix weights, Node **product);

/* With `multiply_quantised`, the node has the inputs of ONNX Runtime's DynamicQuantizeLSTM, and the scales
 * and zero points are there. */
MUST_USE tn_status recurrent_build_lstm(Op *op, QuantisedProduct *multiply_quantised);
