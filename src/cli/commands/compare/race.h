/* Times a library against ONNX Runtime. They take turns, so that a change in the machine's load meets both.
 */
#pragma once

#include "cli/commands/compare/peer.h"

typedef struct {
    double ours_ms, theirs_ms;   /* medians over the rounds */
    double speedup, least, most; /* of theirs over ours in a round: the median, and the range */
} RaceResult;

MUST_USE tn_status race_run(LoadedLibrary *library, Peer *peer, int rounds, RaceResult *result, Error *err);
