/* What int8 does to the outputs. `switched` runs the model of qdq_write_switched. */
#pragma once

#include "quantize/analysis/engine.h"
#include "quantize/network/network.h"

/* Sets each candidate layer's error. Under an error budget, gives the most sensitive ones a reason. */
MUST_USE tn_status sensitivity_measure(Engine *switched, Network *network, Error *err);

/* Of `quantised` with the float model, on the samples that were held back. `switched` may also run the
 * float model itself. */
MUST_USE tn_status sensitivity_agreement(Engine *switched, Engine *quantised, Agreement *agreement,
                                         Error *err);
