/* Tells a model that the quantiser wrote from a user's own, also one that another tool has quantised. */
#pragma once

#include "base/destination.h"

extern const FileKind QUANTIZED_MODEL_FILE;
