/* Tells whether a candidate computes its task, before it is timed. */
#pragma once

#include "measure/harness/timing.h"
#include "measure/harness/trial_set.h"

/* Prepares a candidate and runs it once on poisoned memory, and fails if it did anything but compute the
 * expected outputs. Afterwards it can be sampled, and so can the candidate `kept`, unless that is -1. */
MUST_USE tn_status checking_run(TrialSet *set, int candidate, int kept, TimeSample *first, Error *err);

/* After that, runs it on each draw of hard data, and fails unless it passes the probes. */
MUST_USE tn_status checking_run_hard(TrialSet *set, int candidate, Error *err);
