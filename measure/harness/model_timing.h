/* Times a whole model in several configurations, which take turns, with a clock on every call. */
#pragma once

#include "measure/harness/harness.h"
#include "measure/measurement.h"

/* How long one configuration takes in each round. */
double model_timing_turn_ms(double model_ms);

/* For a harness that has loaded a whole model. Writes a result for each candidate. A turn in which a thread
 * was kept from its core is taken again, and the call fails if too few rounds are free of such. */
MUST_USE tn_status model_timing_run(const Harness *harness, Measurement results[], Error *err);

/* Compares each candidate with the baseline's for the same task. `ms` has, for each of `rounds` rounds, the
 * time of one call of each candidate. */
void model_timing_judge(const tuned_plan *plan, const double ms[], int rounds, Measurement results[]);
