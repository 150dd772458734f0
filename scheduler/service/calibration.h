/* Private to scheduler/service: whether a runner is the kind of machine that its device key says. Each runner
 * times one small kernel when it joins and at intervals, and gets trials only while its time agrees with the
 * reference time of its DeviceKind. */
#pragma once

#include "scheduler/service/fleet_state.h"

/* Finds or creates the runner's kind. */
MUST_USE tn_status calibration_enrol(Fleet *fleet, FleetRunner *runner, Error *err);
void calibration_free_kind(void *pointer);

bool calibration_is_due(const FleetRunner *runner);

/* Takes one timing of the kernel into the reading under way. */
void calibration_read(FleetRunner *runner, const Measurement *result);

/* Ends the reading, and judges the runner by it. `failure` is null, or why the kernel could not be run. */
void calibration_finish(Fleet *fleet, FleetRunner *runner, const char *failure);

/* Computes the kind's reference time anew, unless it is fixed. Call it when a runner of the kind has left. */
void calibration_review(Fleet *fleet, DeviceKind *kind);

/* Whether the runner may get trials now. */
bool calibration_allows(const Fleet *fleet, const FleetRunner *runner);

/* Fixes and stores the reference time of the runner's kind. Call it when the runner gets trials: later
 * records must come from machines as fast as those that made the first ones. */
void calibration_fix(Fleet *fleet, FleetRunner *runner);
