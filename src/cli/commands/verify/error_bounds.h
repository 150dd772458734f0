/* Checks each element that a library computes against its own error bound (te/oracle.h). It works kernel by
 * kernel: the oracle starts again from each inner tensor that the library stores. A large tensor is
 * sampled. */
#pragma once

#include "cli/commands/verify/comparison.h"

typedef struct {
    int draws;         /* sets of inputs tried; the first is the library's own */
    int64_t elements;  /* that were held to a bound, on all draws */
    Finding violation; /* the first; its tensor is null if there is none */
} BoundsReport;

/* Checks the library on its current inputs. Then overwrites those that the user did not give with numerically
 * hard data, and checks again. */
MUST_USE tn_status error_bounds_check(Arena *arena, LoadedLibrary *library, const Model *plain,
                                      const bool is_given[], BoundsReport *report, Error *err);
