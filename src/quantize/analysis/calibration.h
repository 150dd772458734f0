/* Calibration: measures the range of each tensor that will be quantised. */
#pragma once

#include "quantize/network/network.h"
#include "quantize/samples/samples.h"

/* Runs the float model on the samples that are used. Gives each activation its range, and each layer its
 * integers or a reason to stay in float. */
MUST_USE tn_status calibration_run(const QuantizeRequest *request, const CalibrationSet *samples,
                                   Network *network, Error *err);
