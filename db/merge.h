/* Private to db/: the two halves of db_merge, between which an export thins the source out. */
#pragma once

#include "db/upkeep.h"

#define SETTING "target, threads, device, precision"

/* Attaches a copy of `source` to `db`, under the name "source". */
MUST_USE tn_status merge_attach(Database *db, Database *source, Error *err);
MUST_USE tn_status merge_attached(Database *db, MergeKind kind, Merged *merged, Error *err);
