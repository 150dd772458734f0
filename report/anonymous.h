/* A report's file is made for sharing, so it holds no local path and no host name. */
#pragma once

#include "base/json.h"

/* Rewrites one of the jobs of report_database. `runners` has the names of all of the database's runners, and
 * then a null. */
void anonymize_job(cJSON *job, const char *const runners[]);
