/* Chooses the part of a tensor's range that its 8 bits cover. */
#pragma once

#include "quantize/request/config.h"

enum { HISTOGRAM_BINS = 2048 };

/* `counts` are of the absolute values that are not zero, in equal bins up to the larger of -min and max.
 * Returns the absolute value beyond which they are clipped. It is not for CLIP_EMA. */
double clipping_threshold(const QuantizeConfig *config, const double counts[HISTOGRAM_BINS], double min,
                          double max);
