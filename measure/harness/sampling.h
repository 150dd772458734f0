/* Runs a candidate through the session, and times it. */
#pragma once

#include "measure/harness/timing.h"
#include "measure/harness/trial_set.h"

/* For a candidate whose prepared memory is still in its slot. The context is a TrialSet. */
TimeSampler sampling_take;

/* Runs a candidate once on `buffers`, which are the memory's own or those of a draw of hard data, and with
 * its real weights. Returns the kernel's status. Sets `*sample` unless that is null. */
int sampling_run_once(TrialSet *set, int candidate, char *const buffers[], TimeSample *sample);
