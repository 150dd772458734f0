/* What both sides of the API agree on. It needs no compiler and no database, since a runner links it. */
#pragma once

#include "base/json.h"
#include "measure/measurement.h"
#include "measure/process/machine.h"

#define PROTOCOL_VERSION 1
#define PROTOCOL_PREFIX "/v" G_STRINGIFY(PROTOCOL_VERSION)
#define PROTOCOL_DEFAULT_PORT "9190"
#define PROTOCOL_DEFAULT_ADDRESS "127.0.0.1:" PROTOCOL_DEFAULT_PORT

/* Readers check every member, and ignore those that they do not know. */
cJSON *protocol_write_machine(const MachineInfo *machine);
MUST_USE tn_status protocol_read_machine(const cJSON *object, MachineInfo *machine, Error *err);

cJSON *protocol_write_result(int64_t trial, const Measurement *result);
MUST_USE tn_status protocol_read_result(const cJSON *object, int64_t *trial, Measurement *result, Error *err);

/* The number of a trial or a lease. `item` may be null, and `what` names it in the error. */
MUST_USE tn_status protocol_read_id(const cJSON *item, const char *what, int64_t *id, Error *err);
MUST_USE tn_status protocol_read_number(const cJSON *object, const char *key, double min, double max,
                                        double *value, Error *err);
