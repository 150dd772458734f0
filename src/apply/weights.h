/* Writes a library's weights as raw bytes: constants as they are, and what the tasks prepare from them. */
#pragma once

#include "apply/layout.h"

MUST_USE tn_status weights_write(const ApplyRequest *request, const Kernels *kernels, const Layout *layout,
                                 const char *path, Error *err);
