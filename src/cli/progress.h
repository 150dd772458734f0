/* A job's progress on stderr: a live table on a terminal, and plain lines anywhere else. */
#pragma once

#include "scheduler/local.h"

typedef struct {
    bool is_live;
    double time_limit_ms;
    int lines_drawn;
    double shown_at_ms;
    int shown_trials;
} Progress;

/* Says what is being tuned, and for what. */
Progress progress_begin(const JobStatus *status, double time_limit_ms);

/* The context is a Progress. */
JobWatcher progress_update;

/* Takes the live table off the screen. */
void progress_end(Progress *progress);
