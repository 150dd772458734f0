/* Writes a network with QuantizeLinear and DequantizeLinear around its layers. */
#pragma once

#include "quantize/network/network.h"

/* The layers without a `reason` become int8. The network has been through opset_prepare. */
MUST_USE tn_status qdq_write(const Network *network, GBytes **file, Error *err);

/* A model that computes each of those layers both ways. It has one more input, a bool for each of the
 * network's layers, which picks the int8 result. */
MUST_USE tn_status qdq_write_switched(const Network *network, GBytes **file, Error *err);
