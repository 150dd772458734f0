/* Private to db/: the file's format and its version. */
#pragma once

#include "db/database.h"

/* Fails on a file that is not ours or is newer. `*version` is 0 for a file that holds nothing yet. */
MUST_USE tn_status schema_check(Database *db, int *version, Error *err);

/* Brings the file to the current version, in one transaction. */
MUST_USE tn_status schema_upgrade(Database *db, Error *err);

bool schema_is_current(int version);
