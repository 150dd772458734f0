/* Private to scheduler/: the threads that search and build. There are two of each, so that one job's slow
 * batch does not hold up the others. A job uses at most one of each at a time. */
#pragma once

#include "scheduler/service/state.h"

Lanes *lanes_new(Service *service);
void lanes_close(Lanes *lanes);
void lanes_free(Lanes *lanes);

/* Starts what the fleet needs next, for the least served jobs first. */
void lanes_fill(Lanes *lanes);
bool lanes_are_busy(const Lanes *lanes);

/* Interrupts the build of a run that has ended. Returns whether a thread still uses the run. */
bool lanes_drop(Lanes *lanes, const Run *run);

/* Gives back the memory of idle compilers. */
void lanes_rest(Lanes *lanes);

/* The calibration bundle. Null while it is not built, and with `*problem` set if it cannot be. */
const Bundle *lanes_calibration(Lanes *lanes, const char *architecture, const char **problem);
