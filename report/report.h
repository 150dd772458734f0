/* What tuning did, as one HTML page that loads nothing. docs/report.md describes it. */
#pragma once

#include "base/destination.h"
#include "base/json.h"
#include "db/database.h"

/* One job's charts and tables, as data. TN_USAGE if there is no such job. The caller deletes the object. */
MUST_USE tn_status report_job(Database *db, int64_t id, cJSON **report, Error *err);

/* `{"jobs": [...]}`, each with its `report`; of one job, or of all if `id` is 0. It is for sharing, and holds
 * no local path or host name. */
MUST_USE tn_status report_database(Database *db, int64_t id, cJSON **data, Error *err);

/* The page around such data, or around `{"live": true}`, with which it asks a daemon. The caller unrefs it.
 */
GBytes *report_page(const cJSON *data);

extern const FileKind REPORT_FILE;
