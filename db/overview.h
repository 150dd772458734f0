/* What a report shows of a job. Long series are thinned, so its size is bounded. */
#pragma once

#include "base/json.h"
#include "db/submissions.h"

/* An object with the arrays `progress`, `predictions` and `failures`, as docs/report.md gives them.
 * The caller deletes the object. */
MUST_USE tn_status db_overview(Database *db, const JobRow *job, cJSON **overview, Error *err);
