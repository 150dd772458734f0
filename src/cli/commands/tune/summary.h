/* What a run of a job achieved, on stdout. */
#pragma once

#include "scheduler/service/service.h"

void summary_print(const JobStatus *status, JobEnd end, const Durations *spent);
