/* Copies of a database that is in use, each of one moment and complete without side files. Any thread may
 * make one, also in the writer's process. */
#pragma once

#include "db/database.h"

typedef enum { SNAPSHOT_ALL, SNAPSHOT_BEST_RECORDS } SnapshotScope;

/* The copy is a file in TMPDIR that has no name. The caller closes `*descriptor`. */
MUST_USE tn_status db_snapshot(const char *path, SnapshotScope scope, int *descriptor, Error *err);
