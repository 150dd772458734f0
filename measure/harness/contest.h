/* Times a whole model with several line-ups of schedules, in turns, and with a clock on every call. */
#pragma once

#include "measure/harness/rig.h"

/* How long one line-up takes in each round. */
double contest_turn_ms(double model_ms);

/* For a rig that has loaded a bundle with a contest. Writes a result for each candidate. A turn in which
 * a thread was kept from its core is taken again, and the call fails if too few rounds are free of such. */
MUST_USE tn_status contest_run(Rig *rig, const Bundle *bundle, Measurement results[], Error *err);

/* `ms` has, for each round, the time of one call of each candidate. */
void contest_judge(const Bundle *bundle, const double ms[], Measurement results[]);
