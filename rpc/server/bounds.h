/* Limits on the daemon's resources that clients may use. docs/access.md states them. */
#pragma once

#include "scheduler/service/fleet.h"

enum {
    /* The longest message of a runner is an error of 2 kB, with every byte escaped. */
    MAX_MESSAGE_BYTES = 32 << 10,
    /* A task's text is about a kilobyte. */
    MAX_SUBMISSION_BYTES = 8 << 20,
    /* The total of the bodies over MAX_MESSAGE_BYTES that are being received. Shorter ones do not count, so
     * submissions cannot crowd out runners' messages. */
    MAX_BODIES_IN_FLIGHT_BYTES = 64 << 20,
    /* Each connection's buffer, which must hold a request's line and headers. */
    MAX_HEAD_BYTES = 32 << 10,
    /* Two bytes of text can make a value, and parsed it takes 40 times as much memory. */
    MAX_JSON_VALUES = 200000,
    MAX_JSON_DEPTH = 32,

    /* A runner has one for its work and one for heartbeats. The rest are for clients. */
    MAX_CONNECTIONS = 2 * FLEET_MAX_RUNNERS + 200,
    /* Connections beyond that limit, which are accepted only to be told that there are too many. */
    SURPLUS_CONNECTIONS = 32,
    /* Descriptors that are left to the database, the workers and the copies. */
    RESERVED_DESCRIPTORS = 200,
    /* A body or a reply is cut off once it lags behind this rate by more than the idle timeout. */
    MIN_BYTES_PER_SECOND = 4096,

    /* Being checked, or waiting for that. */
    MAX_SUBMISSIONS = 64,
    /* Being made, waiting for that, or being sent. Each takes the database's size in TMPDIR. */
    MAX_DATABASE_COPIES = 8,
    /* Being made, waiting for that, or being sent. An open page asks for one at a time. */
    MAX_REPORTS = 32,

    /* Log lines about bad requests in each period, so that a flood of them cannot fill the disk. */
    MAX_COMPLAINTS = 30,
    COMPLAINT_PERIOD_MS = 10000,
};
