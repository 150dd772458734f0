/* A daemon's jobs and runners, as docs/api.md has them, for people. Each function appends whole lines that
 * are safe on a terminal. */
#pragma once

#include "base/json.h"

void status_append_jobs(GString *text, const cJSON *jobs);
void status_append_runners(GString *text, const cJSON *runners);

/* One line: the job's state, how far it is, and its message or what it is busy with. */
void status_append_brief(GString *text, const cJSON *job);

/* The job and a table of its tasks. Beyond `max_tasks`, those that take least time are left out. */
void status_append_job(GString *text, const cJSON *job, int max_tasks);

enum { STATUS_LINES_BESIDE_TASKS = 6 }; /* of status_append_job, at most */
