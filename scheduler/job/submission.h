/* What a job is asked to do. It holds the model's tasks and its call graph, but no weights,
 * and names no file, so it means the same on every machine. */
#pragma once

#include "base/json.h"
#include "scheduler/job/workload.h"
#include "tuner/search/options.h"

enum { SUBMISSION_NO_TRIALS = -1 };

/* A member that is null or 0 was not given, and comes from the service's defaults. */
typedef struct {
    Workload workload;
    const char *target; /* as target_describe writes it */
    const char *device, *precision;
    int threads;
    int trials; /* or SUBMISSION_NO_TRIALS */
    double time_limit_seconds;
    SearchOptions search;
    bool has_seed;
    uint64_t seed;
} Submission;

cJSON *submission_to_json(const Submission *submission);

/* Checks everything, and computes the tasks' keys itself. The result lives in `arena`. It can take a second
 * for a large model, and any thread may call it. */
MUST_USE tn_status submission_from_json(Arena *arena, const cJSON *object, Submission *submission,
                                        Error *err);
