/* Writes a library's weights: constants as they are, and what the kernels' `prepare` functions make of them.
 */
#pragma once

#include "apply/kernels.h"
#include "plan/planner.h"

/* Writes the pieces to a file. Equal ones are stored once, so it also moves their buffers in the draft. Sets
 * `*hot_bytes` to the size of all but the pieces that only the direct parts of guarded kernels read. */
MUST_USE tn_status weights_write(const ApplyRequest *request, const Kernels *kernels,
                                 const PlannedModel *planned, PlanDraft *draft, const char *path,
                                 size_t *hot_bytes, Error *err);
