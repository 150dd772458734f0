/* How long each kind of device takes over the calibration kernel. */
#pragma once

#include "db/database.h"

typedef struct {
    const char *device, *architecture;
    double latency_ms; /* 0 if the kind has none */
    bool is_emulated;
} StoredCalibration;

/* Looks up the kind's `device` and `architecture`, and fills in its other members. */
MUST_USE tn_status db_calibration(Database *db, StoredCalibration *kind, Error *err);

/* `runner` measured it. Deferred (see db_open_live). */
MUST_USE tn_status db_set_calibration(Database *db, const StoredCalibration *kind, const char *runner,
                                      Error *err);
