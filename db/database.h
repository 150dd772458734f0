/* The schedule database: one SQLite file, which several processes may use at once. A Database belongs to one
 * thread at a time. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct Database Database;

/* What a record was measured for. Records of different settings are never mixed. */
typedef struct {
    const char *target; /* Target.name */
    int threads;
    const char *device;
    const char *precision;
} Setting;

/* Creates or upgrades the file as needed. A file that is not ours, or is newer, is refused untouched. */
MUST_USE tn_status db_open(const char *path, Database **db, Error *err);

/* Creates nothing, and works in a read-only folder. Fails if the file is missing. */
MUST_USE tn_status db_open_read_only(const char *path, Database **db, Error *err);

/* The last writer to close leaves one self-contained file. */
void db_close(Database *db);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Database, db_close)

/* The path of a database's "-wal" or "-shm" file, which SQLite keeps beside the file that a symbolic link
 * leads to. The caller frees it. */
char *db_side_file(const char *path, const char *suffix);
