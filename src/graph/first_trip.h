/* A trip whose carried tensors start as they will never be again, as a sum does that starts as one zero and
 * is broadcast. It is built twice, in the branches of a test for the first trip. */
#pragma once

#include "graph/control_flow.h"

LoopTrip loop_trip_start(Graph *graph, const LoopRequest *request, Size number);
/* Fails if the trip's next value for a carried tensor does not have the type and the rank of `like`. */
MUST_USE tn_status loop_trip_check_next(const LoopTrip *trip, int k, const Node *like, Error *err);

/* Does what `build` would do to the trip. */
MUST_USE tn_status loop_trip_build_apart(LoopTrip *trip, const LoopRequest *request, LoopBuilder *build,
                                         void *context, Error *err);
