/* What a report shows of a job. Long series are thinned, so its size follows from the job's tasks alone. */
#pragma once

#include "base/json.h"
#include "db/submissions.h"

/* An object with the arrays `progress`, `tasks`, `predictions` and `failures`, as docs/report.md gives them.
 * Each task has its `text` and its `schedule`. The caller deletes the object. */
MUST_USE tn_status db_overview(Database *db, const JobRow *job, cJSON **overview, Error *err);
