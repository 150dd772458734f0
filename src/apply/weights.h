/* Writes a library's weights as raw bytes: constants as they are, and what the tasks prepare from them. */
#pragma once

#include "apply/layout.h"

/* Equal pieces are written once, and the layout's places and size follow. */
MUST_USE tn_status weights_write(const ApplyRequest *request, const Kernels *kernels, Layout *layout,
                                 const char *path, Error *err);
