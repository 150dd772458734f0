/* Private to scheduler/: whether a runner is what its device key says. Every runner times one small kernel
 * when it joins and at intervals, and gets trials only while it agrees with its kind. */
#pragma once

#include "scheduler/service/member.h"

MUST_USE tn_status calibration_build(const BundlerTools *tools, Arena *arena, const char *architecture,
                                     Bundle *bundle, Error *err);

/* Sets the member's kind. */
MUST_USE tn_status calibration_enrol(Fleet *fleet, Member *member, Error *err);
void calibration_free_kind(void *pointer);

bool calibration_is_due(const Member *member);
void calibration_read(Member *member, const Measurement *result);

/* Ends a reading. `failure` is null, or why there is none. */
void calibration_finish(Fleet *fleet, Member *member, const char *failure);

/* After a runner of the kind has left. */
void calibration_review(Fleet *fleet, Kind *kind);

/* Whether the member may get trials now. */
bool calibration_allows(const Fleet *fleet, const Member *member);

/* Called when it does, since records tie a kind to its figure. */
void calibration_fix(Fleet *fleet, Member *member);
