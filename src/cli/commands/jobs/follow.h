/* Shows a daemon's job until it ends. */
#pragma once

#include "cli/shared/remote.h"

#include <stdio.h>

/* Redraws a table if `stream` is a terminal, and else writes lines, of text or of JSON. Fails unless the job
 * ends as done, exhausted or stopped. */
MUST_USE tn_status follow_job(Remote *remote, int64_t id, FILE *stream, bool as_json, Error *err);
