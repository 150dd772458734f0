/* Private to scheduler/service: which job a submission is.
 *
 * A job is identified by its tasks and its setting, and the setting includes a device and a thread count. A
 * submission may leave those two to the first runner that suits it. If none is there yet, the job gets an id
 * without them, and is bound to a runner's later. It may then turn out to be a duplicate of another job, and
 * its id stands for that one from then on. */
#pragma once

#include "scheduler/service/state.h"

/* Fills in whichever of the device and the thread count the job has left open. */
void identity_fill_setting(ActiveJob *active, const char *device, int threads);

/* Fills them in for a new submission, from an earlier job or a runner that is here, if there is either. */
MUST_USE tn_status identity_choose_setting(ActiveJob *active, Error *err);

/* Stores the job and sets its id. If the service has an active job with the same identity, it merges the
 * submission into that one instead. `*duplicate` is that job, or null. */
MUST_USE tn_status identity_store(ActiveJob *active, ActiveJob **duplicate, Error *err);

/* Gives a stored job the runner's device and thread count. If it then duplicates another active job, it is
 * merged into that one and retired. After a failure its setting is as before. */
MUST_USE tn_status identity_bind(ActiveJob *active, const FleetRunner *runner, Error *err);
