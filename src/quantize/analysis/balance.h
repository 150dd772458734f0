/* Channel equalisation, as in SmoothQuant: evens out the ranges of an activation's channels. */
#pragma once

#include "quantize/network/network.h"

/* Sets the activation's range, and gives it a factor for each channel if its channels differ enough in size
 * for that to pay. Its moments must have been measured. */
void balance_channels(const Network *network, Activation *activation);
