/* Private to this folder. */
#pragma once

#include "quantize/network/network.h"

/* Gives the activation factors if its channels differ so much in size that this pays, and sets its range. It
 * has its moments. */
void balance_channels(const Network *network, Activation *activation);
