/* Post-training quantisation: turns a float ONNX model into one with QuantizeLinear and DequantizeLinear
 * (QDQ) nodes, or into one whose weights alone are in blocks of 4 or 8 bits. docs/quantize.md describes the
 * methods.
 *
 *     request/    the config file, the request and the report
 *     samples/    finds the calibration data, and reads images and tensors
 *     network/    finds the model's layers and their weights
 *     analysis/   runs the model to choose ranges, and to measure what each layer loses in int8
 *     writer/     writes the new ONNX file
 *     blocks/     finds, quantises and writes weights in blocks, with no need to run the model */
#pragma once

#include "quantize/request/request.h"

/* Writes the file whole or not at all. The report lives in `arena`. */
MUST_USE tn_status quantize_model(Arena *arena, const QuantizeRequest *request, QuantizeReport *report,
                                  Error *err);

/* The same for a config with "bits". Writes the model and any external data, or neither. */
MUST_USE tn_status quantize_weights(Arena *arena, const QuantizeRequest *request, WeightsReport *report,
                                    Error *err);
