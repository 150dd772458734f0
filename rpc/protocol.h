/* What both sides of the API agree on. It needs no compiler and no database, since a runner links it. */
#pragma once

#include "base/json.h"
#include "measure/machine.h"
#include "measure/measurement.h"

#define PROTOCOL_PREFIX "/v1"
#define PROTOCOL_DEFAULT_ADDRESS "127.0.0.1:9190"

/* Readers check every member, and ignore those that they do not know. */
cJSON *protocol_write_machine(const MachineInfo *machine);
MUST_USE tn_status protocol_read_machine(const cJSON *object, MachineInfo *machine, Error *err);

cJSON *protocol_write_result(int64_t trial, const Measurement *result);
MUST_USE tn_status protocol_read_result(const cJSON *object, int64_t *trial, Measurement *result, Error *err);
