/* Private to db/: the two halves of db_merge. Between them, an export deletes what it does not want from the
 * attached copy. */
#pragma once

#include "db/upkeep.h"

#define SETTING "target, threads, device, precision"
/* The columns of a TaskIn. */
#define PLACE "task_key, sizes, " SETTING

/* Attaches a copy of `source` to `db`, under the name "source". */
MUST_USE tn_status merge_attach(Database *db, Database *source, Error *err);

/* Takes folders and host names out of the attached copy's jobs and best records, for a file that is made for
 * sharing. Error texts need no cleaning, since a failed trial is never a best record. */
MUST_USE tn_status merge_anonymize(Database *db, Error *err);

MUST_USE tn_status merge_attached(Database *db, MergeKind kind, Merged *merged, Error *err);
