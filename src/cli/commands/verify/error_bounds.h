/* Holds each element that a library computes to its own error bound, kernel by kernel: the oracle goes on
 * from the inner tensors that the library stores. A large tensor is sampled. */
#pragma once

#include "cli/commands/verify/comparison.h"

typedef struct {
    int draws;         /* of inputs, the first of which is the library's own */
    int64_t elements;  /* that were held to a bound, on all draws */
    Finding violation; /* the first; its tensor is null if there is none */
} BoundsReport;

/* Checks the library on its inputs, and then on hard data in those that are not given. That overwrites them.
 */
MUST_USE tn_status error_bounds_check(Arena *arena, LoadedLibrary *library, const Model *plain,
                                      const bool is_given[], BoundsReport *report, Error *err);
