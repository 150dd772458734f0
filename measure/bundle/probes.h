/* The check of candidates on hard data. A probe is one element of an output, with the values that the
 * accuracy contract allows for it on one draw of the inputs. Constants stay as they are, so that nothing is
 * prepared again. */
#pragma once

#include "measure/bundle/bundle.h"

enum { MAX_HARD_DRAWS = 3 };

/* How many draws the bundle has probes for. */
int probes_count_draws(const Bundle *bundle);

void probes_fill_input(const Bundle *bundle, const BundleBuffer *input, int draw, void *data);

/* Fails unless `data`, the output with this number among the arguments, passes the probes of the draw. */
MUST_USE tn_status probes_check(const BundleBuffer *output, int argument, int draw, const void *data,
                                Error *err);
