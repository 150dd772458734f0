/* The product that the dynamically quantised operators share. */
#pragma once

#include "onnx/operators/families/quantisation.h"

/* The product of the values of two matrices, in f32. */
MUST_USE tn_status microsoft_scaled_product(Op *op, ScaledMatrix a, ScaledMatrix b, Node **result);
