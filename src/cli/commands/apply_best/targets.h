/* The targets of one library, and the setting whose records each of them gets. */
#pragma once

#include "apply/apply.h"
#include "cli/shared/options.h"

/* Fills an empty array of Target, each once, in the order in which a processor tries them. With no --target,
 * there is one that is still open. */
MUST_USE tn_status targets_resolve(Arena *arena, const Options *options, GArray *targets, Error *err);

/* Makes a copy of `common` for each target, which falls back on the next. They live in `arena`. */
MUST_USE tn_status targets_make_requests(Arena *arena, const Options *options, const GArray *targets,
                                         ApplyRequest common, ApplyRequest **first, Error *err);
