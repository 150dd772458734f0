/* Private to scheduler/service: this machine as a runner. It calls fleet.h directly, where the others go
 * through HTTP. */
#pragma once

#include "scheduler/service/state.h"

MUST_USE tn_status local_new(Service *service, LocalRunner **local, Error *err);

/* Starts on a new lease, or gives up one that was taken back. */
void local_advance(LocalRunner *local);

/* Gives back the memory of an idle worker. */
void local_trim(LocalRunner *local);

/* Call it before the fleet dismisses its runners. */
void local_close(LocalRunner *local);
void local_free(LocalRunner *local);
