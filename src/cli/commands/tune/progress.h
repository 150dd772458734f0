/* A job's progress on stderr: a live table on a terminal, and plain lines anywhere else. */
#pragma once

#include "scheduler/service/service.h"

typedef struct {
    bool is_live;
    double time_limit_ms;
    int lines_drawn;
    double shown_at_ms;
    int shown_trials;
} Progress;

/* Says what is being tuned, and for what. */
Progress progress_begin(const JobStatus *status, double time_limit_ms);

void progress_update(Progress *progress, const JobStatus *status, const Durations *spent,
                     const JobActivity *activity);

/* Takes the live table off the screen. */
void progress_end(Progress *progress);
